"""The settings schema, its validators and the config loader."""
