"""Exact MDP solvers: dynamic programming, policy evaluation and shortest paths."""
