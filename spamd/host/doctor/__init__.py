"""What `spamd doctor` checks."""
