"""Exploration policies. Each module is named after its value of the setting `exploration`."""
