"""One module for each command. `main.py` converts errors to messages and exit codes."""
