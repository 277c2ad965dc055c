"""The allow and deny lists."""
