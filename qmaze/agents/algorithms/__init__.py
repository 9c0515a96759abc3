"""The built-in algorithms. A module's name, with dashes, is its value of `algorithm`."""
