"""The text and links of a message's parts: plain text, HTML and attached files."""
