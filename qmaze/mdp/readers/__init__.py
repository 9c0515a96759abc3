"""Readers that build an MDP from a file, a dict or arrays."""
