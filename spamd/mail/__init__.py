"""From the bytes of a message to what a reader sees, who it is, and where it is kept."""
