"""What `setup`, `doctor` and `spool` know about the host and its mail servers."""
