"""The HTTP port, with the API and the console."""
