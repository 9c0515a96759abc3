"""The data and text that both the terminal and the plots display."""
