"""What the three event models share: classes, priors, and the steps from likelihoods to predictions."""

from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spamd.bayes.samples import Batch, Floats, Labels, Matrix, as_batch, as_matrix, encode_labels, label_array

ROUNDING = 1e-10  # What is left of a sum after unlearning is nothing, if it is this small a part of the sum's peak.
NOT_LEARNED = "Cannot unlearn these samples: the model has not learned them with these labels and weights."


class NaiveBayes(ABC):
    """Every method raises ValueError for bad input, and then leaves the model as it was."""

    classes_: NDArray[Any]
    class_count_: Floats  # The weight learned for each class.
    _peak_weights: Floats
    _columns: dict[Any, int]

    def __init__(self) -> None:
        self._start(0)

    def fit(self, X: Any, y: Labels, sample_weight: ArrayLike | None = None) -> Self:
        """Forget everything, then learn these samples."""
        batch = as_batch(self._matrix(X), y, sample_weight)
        self._start(0)
        return self._learn(batch, [])

    def partial_fit(
        self, X: Any, y: Labels, classes: Labels | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn these samples too. `classes` is never needed; it gives a column to labels not yet seen."""
        batch = as_batch(self._matching(X), y, sample_weight)
        return self._learn(batch, [] if classes is None else encode_labels(classes, "classes")[0])

    def unlearn(self, X: Any, y: Labels, sample_weight: ArrayLike | None = None) -> Self:
        """Take back samples, given with the labels and weights they were learned with. An emptied class goes."""
        batch = as_batch(self._matching(X), y, sample_weight)
        if not batch.labels:
            return self
        for label in batch.labels:
            if label not in self._columns:
                raise ValueError(f"Cannot unlearn class {label!r}, which the model has not learned.")
        columns = [self._columns[label] for label in batch.labels]
        held = self.class_count_[columns]
        peaks = np.maximum(self._peak_weights[columns], held)
        left = remainder(held, batch.label_weights, peaks)
        self._subtract(batch, columns, left)
        self.class_count_[columns], self._peak_weights[columns] = left, peaks
        self._forget_derived()
        if emptied := {label for label, weight in zip(batch.labels, left, strict=True) if not weight}:
            self._set_classes([label for label in self._columns if label not in emptied])
        if not self._columns:
            self._start(0)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        columns: NDArray[np.intp] = self._log_odds_against_best(X).argmax(axis=0)
        return self.classes_[columns]

    def predict_proba(self, X: Any) -> Floats:
        """Return a row for each sample and a column for each of `classes_`."""
        odds = np.exp(self._log_odds_against_best(X))
        odds /= odds.sum(axis=0)
        return odds.T

    def predict_log_proba(self, X: Any) -> Floats:
        logs = self._log_odds_against_best(X)
        logs -= np.log(np.exp(logs).sum(axis=0))
        return logs.T

    def _log_odds_against_best(self, X: Any) -> Floats:
        """A row for each class, since numpy reduces across a few long rows far faster than along many short ones."""
        matrix = self._matching(X)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            joint: Floats = np.add(self._log_priors, self._log_likelihoods(matrix), order="C")
        best = joint.max(axis=0)
        if best.size and not best.item(worst := best.argmin()) > -np.inf:
            raise ValueError(f"Sample {worst} is impossible in every class. Use more smoothing.")
        joint -= best
        return joint

    @cached_property
    def _log_priors(self) -> Floats:
        if not self.class_count_.any():
            raise ValueError("The model has learned nothing yet. Call partial_fit first.")
        return np.log(self.class_count_)[:, None]

    def _matching(self, X: Any) -> Matrix:
        matrix = self._matrix(X)
        if self._columns and matrix.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {matrix.shape[1]} features, but the model has learned {self.n_features_in_}.")
        return matrix

    def _learn(self, batch: Batch, declared: list[Any]) -> Self:
        if not self._columns:
            self._start(batch.X.shape[1])
        if new := [label for label in dict.fromkeys(batch.labels + declared) if label not in self._columns]:
            self._set_classes([*self._columns, *new])
        if batch.labels:
            columns = [self._columns[label] for label in batch.labels]
            self._add(batch, columns)
            self.class_count_[columns] += batch.label_weights
        self._forget_derived()
        return self

    def _set_classes(self, labels: list[Any]) -> None:
        with suppress(TypeError):  # Labels that have no order stay as they came.
            labels = sorted(labels)
        sources = [self._columns.get(label, -1) for label in labels]
        self._columns = {label: column for column, label in enumerate(labels)}
        self.classes_ = label_array(labels)
        self.class_count_ = rearranged(self.class_count_, sources)
        self._peak_weights = rearranged(self._peak_weights, sources)
        self._rearrange(sources)

    def _start(self, features: int) -> None:
        self.n_features_in_ = features
        self.classes_ = label_array([])
        self.class_count_ = np.zeros(0)
        self._peak_weights = np.zeros(0)
        self._columns = {}
        self._forget_derived()

    def _forget_derived(self) -> None:
        """Each model keeps what it works out for predicting in a cached property called `_derived`."""
        self.__dict__.pop("_derived", None)
        self.__dict__.pop("_log_priors", None)

    def _matrix(self, X: Any) -> Matrix:
        return as_matrix(X, signed=False)

    @abstractmethod
    def _rearrange(self, sources: list[int]) -> None:
        """Give each class what was in its source column, or nothing if that is -1."""

    @abstractmethod
    def _add(self, batch: Batch, columns: list[int]) -> None:
        """Learn a batch whose labels have these columns."""

    @abstractmethod
    def _subtract(self, batch: Batch, columns: list[int], weights_left: Floats) -> None:
        """Unlearn a batch, or raise before changing anything."""

    @abstractmethod
    def _log_likelihoods(self, X: Matrix) -> Floats:
        """log P(sample | class) with a row for each class, give or take a constant for each sample."""


def remainder(held: Floats, removed: Floats, peaks: Floats) -> Floats:
    """Subtract sums that cannot go below zero, and drop what only rounding has left."""
    left, noise = held - removed, ROUNDING * peaks
    if (left < -noise).any():
        raise ValueError(NOT_LEARNED)
    return np.where(left > noise, left, 0.0)


def rearranged(by_class: Floats, sources: list[int]) -> Floats:
    """Pick along the last axis, where -1 picks zeros."""
    padded: Floats = np.concatenate([by_class, np.zeros((*by_class.shape[:-1], 1))], axis=-1)
    return padded.take(sources, axis=-1)
