"""Naive Bayes over measurements."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from spamd.bayes.model import NOT_LEARNED, NaiveBayes
from spamd.bayes.samples import Batch, Floats, Matrix, as_matrix, as_smoothing

_LEAST_VARIANCE = 1e-300
# As parts of the largest sum of squares so far: what is only rounding, and what is too negative to be.
_NOISE = 1e-14
_CLEARLY_NEGATIVE = -1e-6


class _Moments(NamedTuple):
    """A running weighted mean and variance that samples can join and leave (Chan, Golub and LeVeque's update)."""

    weight: float
    origin: Floats  # An early sample. Measured from it, a large offset costs no digits and a constant is exactly 0.
    shift: Floats  # From the origin to the mean.
    squares: Floats  # The weighted sum of squared distances from the mean.
    peak_squares: Floats

    @classmethod
    def empty(cls, features: int) -> "_Moments":
        zeros = np.zeros(features)
        return cls(0.0, zeros, zeros, zeros, zeros)

    def mean(self) -> Floats:
        return self.origin + self.shift

    def variance(self) -> Floats:
        return self.squares / (self.weight or 1)

    def plus(self, X: Floats, weights: Floats) -> "_Moments":
        if not (weight := float(weights.sum())):
            return self
        origin = self.origin if self.weight else X[weights.argmax()].copy()
        shift, squares = _summary(X - origin, weights, weight)
        total, gap = self.weight + weight, shift - self.shift
        squares += self.squares + gap * gap * (self.weight * weight / total)
        return _Moments(total, origin, self.shift + gap * (weight / total), squares, self.peak_squares)

    def minus(self, X: Floats, weights: Floats, weight_left: float) -> "_Moments":
        if not weight_left:
            return self.empty(len(self.origin))
        if not (weight := float(weights.sum())):
            return self
        shift, squares = _summary(X - self.origin, weights, weight)
        gap = shift - self.shift
        left = self.squares - squares - gap * gap * (self.weight * weight / weight_left)
        peaks = np.maximum(self.peak_squares, self.squares)
        if (left < _CLEARLY_NEGATIVE * peaks).any():
            raise ValueError(NOT_LEARNED)
        left[left < _NOISE * peaks] = 0
        return _Moments(weight_left, self.origin, self.shift - gap * (weight / weight_left), left, peaks)


def _summary(X: Floats, weights: Floats, weight: float) -> tuple[Floats, Floats]:
    """Return the mean and the sum of squares about it. Overwrites X."""
    if len(X) == 1:
        return X[0], np.zeros(X.shape[1])
    mean = weights @ X / weight
    X -= mean
    X *= X
    return mean, weights @ X


class _Bells(NamedTuple):
    means: Floats
    steepness: Floats  # -1 / (2 × variance), or 0 for a feature that is left out.
    log_heights: Floats


class Gaussian(NaiveBayes):
    """Within a class, each feature is normally distributed.

    >>> model = Gaussian().partial_fit([[1.0], [3.0], [7.0], [9.0]], ["small", "small", "large", "large"])
    >>> model.predict([[4.9], [5.1]]).tolist()
    ['small', 'large']
    """

    def __init__(self, var_smoothing: float = 1e-9) -> None:
        """Every variance is raised by `var_smoothing` times the largest variance of any feature over all samples."""
        self._var_smoothing = as_smoothing(var_smoothing, "var_smoothing")
        super().__init__()

    @property
    def theta_(self) -> Floats:
        return np.array([moments.mean() for moments in self._moments])

    @property
    def var_(self) -> Floats:
        floor = self._var_smoothing * (self._overall.variance().max(initial=0) or 1)
        variances: Floats = np.array([moments.variance() for moments in self._moments]) + floor
        return np.maximum(variances, _LEAST_VARIANCE)

    def _start(self, features: int) -> None:
        super()._start(features)
        self._moments: list[_Moments] = []
        self._overall = _Moments.empty(features)  # Unweighted, as in scikit-learn.

    def _matrix(self, X: Any) -> Matrix:
        matrix = as_matrix(X, signed=True)
        return (matrix if isinstance(matrix, np.ndarray) else matrix.toarray()).astype(np.float64, copy=False)

    def _rearrange(self, sources: list[int]) -> None:
        padded = [*self._moments, _Moments.empty(self.n_features_in_)]
        self._moments = [padded[source] for source in sources]

    def _add(self, batch: Batch, columns: list[int]) -> None:
        for column, samples in zip(columns, _by_label(batch), strict=True):
            self._moments[column] = self._moments[column].plus(*samples)
        self._overall = self._overall.plus(batch.X, np.ones(len(batch.X)))

    def _subtract(self, batch: Batch, columns: list[int], weights_left: Floats) -> None:
        moments = self._moments.copy()
        for column, samples, weight in zip(columns, _by_label(batch), weights_left.tolist(), strict=True):
            moments[column] = moments[column].minus(*samples, weight)
        samples_left = self._overall.weight - len(batch.X)
        if samples_left < sum(each.weight > 0 for each in moments):
            raise ValueError(NOT_LEARNED)
        self._overall = self._overall.minus(batch.X, np.ones(len(batch.X)), samples_left)
        self._moments = moments

    def _log_likelihoods(self, X: Matrix) -> Floats:
        means, steepness, log_heights = self._derived
        logs, distances = np.empty((len(means), len(X))), np.empty_like(X)
        for row, mean, slopes in zip(logs, means, steepness, strict=True):
            np.subtract(X, mean, distances)
            distances *= distances
            np.matmul(distances, slopes, row)
        logs += log_heights
        return logs

    @cached_property
    def _derived(self) -> _Bells:
        means, variances = self.theta_, self.var_
        # A feature that is alike in every class cancels out. Left in, a constant one's huge terms would drown the rest.
        is_empty, fullest = (self.class_count_ == 0)[:, None], self.class_count_.argmax()
        tells = ~(is_empty | (means == means[fullest]) & (variances == variances[fullest])).all(axis=0)
        return _Bells(means, -0.5 * tells / variances, -0.5 * (np.log(variances) @ tells)[:, None])


def _by_label(batch: Batch) -> Iterator[tuple[Floats, Floats]]:
    if len(batch.labels) == 1:
        yield batch.X, batch.weights
        return
    for rows in np.split(batch.codes.argsort(kind="stable"), np.bincount(batch.codes).cumsum()[:-1]):
        yield batch.X.take(rows, axis=0), batch.weights.take(rows)
