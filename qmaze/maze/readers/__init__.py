"""One reader per maze file format. `loader.py` selects the reader and builds the Maze."""
