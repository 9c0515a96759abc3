"""Linear semi-gradient control: Sutton & Barto, chapters 10 and 12."""
