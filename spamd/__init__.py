"""A naive Bayes spam filter daemon."""

__version__ = "0.2.0.dev0"
