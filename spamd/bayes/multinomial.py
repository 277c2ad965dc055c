"""Naive Bayes over counts, such as those of the words in a text."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.counting import CountingModel, entries, split_impossible, weighted_sums
from spamd.bayes.samples import Floats, Matrix


class Multinomial(CountingModel):
    """Each occurrence of a feature is evidence, and a feature that is absent says nothing.

    >>> model = Multinomial(alpha=1).partial_fit([[3, 0], [1, 2]], ["ham", "spam"])
    >>> model.predict_proba([[0, 1]]).round(2).tolist()  # 1/5 against 3/5
    [[0.25, 0.75]]
    """

    def _log_likelihoods(self, X: Matrix) -> Floats:
        if self._is_worth_looking_up(X):
            features, counts = entries(X)
            return weighted_sums(counts[None], self._log_probabilities(features))
        logs, impossible = self._derived
        sums = weighted_sums(X, logs)
        if impossible is not None:
            sums[weighted_sums(X, impossible) > 0] = -np.inf
        return sums

    @cached_property
    def _derived(self) -> tuple[Floats, Floats | None]:
        logs = np.asfortranarray(self._log_probabilities(self._features))  # The order that sparse products want.
        return (logs, None) if self.alpha else split_impossible(logs)

    def _log_probabilities(self, features: NDArray[np.integer]) -> Floats:
        logs: Floats = self._table.smoothed_logs(features, self._alphas)
        logs -= np.log(self._totals + self.alpha * self.n_features_in_)[:, None]
        return logs
