"""The environments that an agent interacts with during training."""
