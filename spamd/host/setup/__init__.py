"""What `spamd setup` prints for each server."""
