"""Problems, and tasks: a problem with its rewards and discount factor."""
