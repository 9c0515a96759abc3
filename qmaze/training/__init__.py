"""Config resolution, the training loop, stopping rules, checkpoints and the resulting `Run`."""
