"""General utilities: files, YAML and JSON, atomic writes, user code and optional packages."""
