"""Naive Bayes over features that are present or absent."""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.counting import CountingModel, entries, split_impossible, weighted_sums
from spamd.bayes.model import ROUNDING, remainder
from spamd.bayes.samples import Batch, Floats, Matrix


class _Sum(NamedTuple):
    """A sum over all features of one term if present and another if absent, which visits only those present."""

    all_absent: Floats
    changes: Floats

    @classmethod
    def of(cls, present: Floats, absent: Floats) -> "_Sum":
        return cls(absent.sum(axis=1, keepdims=True), np.asfortranarray(present - absent))

    def over(self, X: Matrix) -> Floats:
        return self.all_absent + weighted_sums(X, self.changes)


class Bernoulli(CountingModel):
    """Any value above 0 means that a feature is present. Its absence is evidence too.

    >>> model = Bernoulli(alpha=1).partial_fit([[0], [1]], ["ham", "spam"])
    >>> model.predict_proba([[0]]).round(2).tolist()  # 2/3 against 1/3
    [[0.67, 0.33]]
    """

    def _matrix(self, X: Any) -> Matrix:
        matrix = super()._matrix(X)
        if isinstance(matrix, np.ndarray):
            return matrix > 0
        if not matrix.has_canonical_format:  # An entry that is stored twice is present once.
            matrix = matrix.copy()
            matrix.sum_duplicates()
        presence = copy.copy(matrix)
        presence.data = matrix.data > 0
        return presence

    def _check_left(self, counts: Floats, weights: Floats, weight_scales: Floats) -> None:
        remainder(weights[:, None], counts, weight_scales[:, None])

    def _rearrange(self, sources: list[int]) -> None:
        super()._rearrange(sources)
        self._blanks: dict[int, float] = {}  # By column, the log-likelihood of a sample with no features.

    def _add(self, batch: Batch, columns: list[int]) -> None:
        super()._add(batch, columns)
        self._forget_blanks(columns)

    def _subtract(self, batch: Batch, columns: list[int], weights_left: Floats) -> None:
        super()._subtract(batch, columns, weights_left)
        self._forget_blanks(columns)

    def _forget_blanks(self, columns: list[int]) -> None:
        for column in columns:
            self._blanks.pop(column, None)

    def _log_likelihoods(self, X: Matrix) -> Floats:
        if self._is_worth_looking_up(X):
            features, presence = entries(X)
            present, absent = self._log_probabilities(features)
            blanks = np.array([[self._blank(column)] for column in self._columns.values()])
            return _Sum(blanks, present - absent).over(presence[None])
        logs, impossible = self._derived
        sums = logs.over(X)
        if impossible is not None:
            sums[impossible.over(X) > 0] = -np.inf
        return sums

    @cached_property
    def _derived(self) -> tuple[_Sum, _Sum | None]:
        present, absent = self._log_probabilities(self._features)
        if self.alpha:
            return _Sum.of(present, absent), None
        (present, never), (absent, always) = split_impossible(present), split_impossible(absent)
        return _Sum.of(present, absent), _Sum.of(never, always)

    def _blank(self, column: int) -> float:
        if column not in self._blanks:
            self._blanks[column] = float(self._log_absent(self.feature_count_[column], self.class_count_[column]).sum())
        return self._blanks[column]

    def _log_probabilities(self, features: NDArray[np.integer]) -> tuple[Floats, Floats]:
        """Of each feature being present, and of its being absent."""
        weights = self.class_count_[:, None]
        present = self._table.smoothed_logs(features, self._alphas) - np.log(weights + 2 * self.alpha)
        return present, self._log_absent(self._table.counts.take(features, axis=0).T, weights)

    def _log_absent(self, counts: Floats, weights: Floats) -> Floats:
        absences: Floats = np.subtract(weights, counts, order="C")
        absences[absences < ROUNDING * weights] = 0
        absences += self.alpha
        absences /= weights + 2 * self.alpha
        return np.log(absences, out=absences)
