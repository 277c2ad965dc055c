"""The milter protocol, for Postfix."""
