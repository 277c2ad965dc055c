"""Naive Bayes over measurements."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from spamd.bayes.model import NOT_LEARNED, NaiveBayes
from spamd.bayes.moments import Moments
from spamd.bayes.samples import Batch, Floats, Matrix, as_matrix, as_smoothing

_LEAST_VARIANCE = 1e-300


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
        self._moments: list[Moments] = []
        self._overall = Moments.empty(features)  # Unweighted, as in scikit-learn.

    def _matrix(self, X: Any) -> Matrix:
        matrix = as_matrix(X, signed=True)
        return (matrix if isinstance(matrix, np.ndarray) else matrix.toarray()).astype(np.float64, copy=False)

    def _rearrange(self, sources: list[int]) -> None:
        padded = [*self._moments, Moments.empty(self.n_features_in_)]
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
