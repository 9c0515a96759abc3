"""Hyperparameter sweeps: grid expansion, parallel execution, statistics and ranking."""
