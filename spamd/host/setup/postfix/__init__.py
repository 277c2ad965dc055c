"""Connect Postfix, beside the milters and filters that it already has, and disconnect it again."""
