"""From the bytes of one message to what its reader sees."""
