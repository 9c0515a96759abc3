"""Optimality checks, rollouts and grading."""
