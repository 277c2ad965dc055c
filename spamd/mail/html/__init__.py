"""The text and links that HTML really shows."""
