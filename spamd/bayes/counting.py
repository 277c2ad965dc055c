"""What Multinomial and Bernoulli share: a CountTable of floats, filled from dense or sparse samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.model import NOT_LEARNED, NaiveBayes, rearranged, remainder
from spamd.bayes.samples import Batch, Floats, Matrix, as_smoothing
from spamd.bayes.table import CountTable

_FEW_FEATURES = 512  # Up to here, the logs of the whole table cost little more than those of one sample.


class CountingModel(NaiveBayes):
    def __init__(self, alpha: float = 1.0) -> None:
        """`alpha` is added to every count. With 0, a feature that a class has never shown rules that class out."""
        self._alphas = np.array([[as_smoothing(alpha, "alpha")]])
        super().__init__()

    @property
    def alpha(self) -> float:
        return float(self._alphas.item())

    @property
    def feature_count_(self) -> Floats:
        return self._table.counts.T

    def _is_worth_looking_up(self, X: Matrix) -> bool:
        """Whether to take logs only for the features in X, as the daemon does. Then learning spoils no large cache."""
        return X.shape[0] == 1 and self.alpha > 0 and (X.shape[1] > _FEW_FEATURES or not isinstance(X, np.ndarray))

    def _start(self, features: int) -> None:
        super()._start(features)
        self._features = np.arange(features)
        self._table = CountTable(np.zeros((features, 0)))
        self._totals: Floats = np.zeros(0)
        self._peaks: dict[int, Floats] = {}  # Of each column's counts, noted only when they are about to fall.

    def _rearrange(self, sources: list[int]) -> None:
        self._table = CountTable(rearranged(self._table.counts, sources))
        self._totals = rearranged(self._totals, sources)
        self._peaks = {new: self._peaks[old] for new, old in enumerate(sources) if old in self._peaks}

    def _add(self, batch: Batch, columns: list[int]) -> None:
        if len(batch.codes) == 1:
            features, values = entries(batch.X)
            sums = [values * batch.weights]
        else:
            features, sums = self._features, list(_sums_by_label(batch))
        for column, amounts in zip(columns, sums, strict=True):
            self._table.add(features, column, amounts)
            self._totals[column] += amounts.sum()

    def _subtract(self, batch: Batch, columns: list[int], weights_left: Floats) -> None:
        held = self.feature_count_[columns]
        peaks = np.maximum(held, [self._peaks.get(column, row) for column, row in zip(columns, held, strict=True)])
        left = remainder(held, _sums_by_label(batch), peaks)
        self._check_left(left, weights_left, self._peak_weights[columns] + self.class_count_[columns])
        self.feature_count_[columns] = left
        self._totals[columns] = left.sum(axis=1)
        self._peaks.update(zip(columns, peaks, strict=True))

    def _check_left(self, counts: Floats, weights: Floats, weight_scales: Floats) -> None:
        """Raise unless some samples of these total weights could have these counts."""
        if counts[weights == 0].any():
            raise ValueError(NOT_LEARNED)


def entries(row: Matrix) -> tuple[NDArray[np.integer], NDArray[Any]]:
    """The features that a matrix of one sample has, and their values."""
    if not isinstance(row, np.ndarray):
        return row.indices, row.data
    features = (row[0] != 0).nonzero()[0]
    return features, row[0].take(features)


def weighted_sums(X: Matrix, logs: Floats) -> Floats:
    """Return `logs @ X.T`."""
    sums: Floats = logs @ X.T if isinstance(X, np.ndarray) else (X @ logs.T).T
    return sums


def split_impossible(logs: Floats) -> tuple[Floats, Floats]:
    """Return the finite logs, and ones where the probability is 0. Kept apart, they cannot make 0 × -inf."""
    possible = np.isfinite(logs)
    return np.where(possible, logs, 0.0), 1.0 - possible


def _sums_by_label(batch: Batch) -> Floats:
    """The weighted sum of each label's samples, as a row."""
    shares = np.zeros((len(batch.codes), len(batch.labels)))
    shares[np.arange(len(batch.codes)), batch.codes] = batch.weights
    return weighted_sums(batch.X.T, shares.T)
