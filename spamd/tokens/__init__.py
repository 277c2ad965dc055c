"""From the evidence in a message to hashed tokens, by field."""
