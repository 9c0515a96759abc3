"""Build an MDP or a simulator from a Gymnasium environment."""
