"""Readers for Q-tables written by other programs."""
