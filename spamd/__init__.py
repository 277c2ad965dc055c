"""A naive Bayes spam filter daemon."""

__version__ = "0.3.0"
