"""The grid model, its readers and the generator."""
