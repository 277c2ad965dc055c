"""The SMTP and LMTP filters, and their next hop."""
