"""The configuration file: what each key means, and how the file is found and checked."""
