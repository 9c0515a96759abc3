"""The public Python interface. Settings are keywords, named as in a config."""
