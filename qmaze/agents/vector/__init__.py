"""DQN and the linear agents on Gymnasium observations that are converted to vectors."""
