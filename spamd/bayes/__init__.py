"""Incremental naive Bayes, as the daemon runs it and as a library: numpy only, no mail and no I/O."""

from spamd.bayes.bernoulli import Bernoulli
from spamd.bayes.gaussian import Gaussian
from spamd.bayes.multinomial import Multinomial

__all__ = ["Bernoulli", "Gaussian", "Multinomial"]
