"""The run file format, its CSV sidecar files, and atomic saving with backups."""
