"""Tabular MDPs and their construction from mazes."""
