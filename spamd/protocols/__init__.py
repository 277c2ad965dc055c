"""Framing only: each protocol turns bytes into calls on the filter."""
