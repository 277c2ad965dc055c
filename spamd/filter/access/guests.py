"""A judge for callers that may not learn what others taught.

A score moves with each word that the model knows, so it would confirm a guess at a word in someone's mail.
"""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.classifier import UNIT
from spamd.bayes.table import CountTable
from spamd.filter.judge import Judge


class _CommonCounts(CountTable):
    """A token that one lesson alone could have taught counts as never seen."""

    def rows(self, tokens: NDArray[np.integer]) -> NDArray[Any]:
        counts = super().rows(tokens)
        counts[counts.sum(axis=1) <= UNIT] = 0
        return counts


def for_guests(judge: Judge) -> Judge:
    """The copy reads the same shared memory."""
    classifier, memory, judge = copy(judge.memory.classifier), copy(judge.memory), copy(judge)
    classifier.table = _CommonCounts(classifier.table.counts)
    judge.memory, memory.classifier = memory, classifier
    return judge
