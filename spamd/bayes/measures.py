"""How well a yes-or-no classifier did. A ratio with nothing to divide by is None."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spamd.bayes.samples import Floats


class Confusion(NamedTuple):
    true_negatives: int
    false_positives: int
    false_negatives: int
    true_positives: int

    @classmethod
    def of(cls, truth: ArrayLike, predicted: ArrayLike) -> "Confusion":
        """Count two sequences of booleans, or of 0 and 1, against each other."""
        cells = 2 * _flags(truth, like=predicted) + _flags(predicted, like=truth)
        return cls(*np.bincount(cells, minlength=4).tolist())

    @property
    def accuracy(self) -> float | None:
        return _ratio(self.true_positives, self.true_negatives, wrong=self.false_positives + self.false_negatives)

    @property
    def precision(self) -> float | None:
        return _ratio(self.true_positives, wrong=self.false_positives)

    @property
    def recall(self) -> float | None:
        return _ratio(self.true_positives, wrong=self.false_negatives)

    @property
    def f_measure(self) -> float | None:
        return _ratio(2 * self.true_positives, wrong=self.false_positives + self.false_negatives)

    def describe(self, negative: str, positive: str) -> str:
        """The matrix and its measures as text, given what the two classes are called."""
        rows = [
            ("", f"called {negative}", f"called {positive}"),
            (negative, f"{self.true_negatives:,}", f"{self.false_positives:,}"),
            (positive, f"{self.false_negatives:,}", f"{self.true_positives:,}"),
        ]
        width = max(len(cell) for row in rows for cell in row) + 2
        lines = [f"{name:<10}{left:>{width}}{right:>{width}}" for name, left, right in rows]
        measures = {
            "Accuracy": self.accuracy,
            "Precision": self.precision,
            "Recall": self.recall,
            "F-measure": self.f_measure,
        }
        figures = [f"{name:<10}{'none' if value is None else f'{value:.2%}':>9}" for name, value in measures.items()]
        return "\n".join([*lines, "", *figures])


class Roc(NamedTuple):
    """The rates as the threshold falls from above every score to below them all."""

    false_positive_rates: Floats
    true_positive_rates: Floats

    @classmethod
    def of(cls, truth: ArrayLike, scores: ArrayLike) -> "Roc":
        positive, values = _flags(truth, like=scores), np.asarray(scores, np.float64)
        if positive.all() or not positive.any():
            raise ValueError("A ROC curve needs samples of both classes.")
        if np.isnan(values).any():
            raise ValueError("The scores contain NaN.")
        ranks = np.unique(-values, return_inverse=True)[1] + 1
        passed = [np.bincount(ranks, members).cumsum(dtype=np.float64) for members in (~positive, positive)]
        return cls(*(counts / counts[-1] for counts in passed))

    @property
    def error(self) -> float:
        """The area above the curve: how often a negative outscores a positive, with a tie as half."""
        return float(np.trapezoid(1 - self.true_positive_rates, self.false_positive_rates))


def _flags(values: ArrayLike, like: ArrayLike) -> NDArray[np.bool_]:
    array = np.asarray(values)
    if array.ndim != 1 or array.shape != np.shape(like):
        raise ValueError(f"Expected two flat sequences of one length, not shapes {array.shape} and {np.shape(like)}.")
    if not np.isin(array, (0, 1)).all():
        raise ValueError("Classes must be booleans, or 0 and 1. Compare other labels with the positive one first.")
    return array.astype(np.bool_)


def _ratio(*right: int, wrong: int) -> float | None:
    return sum(right) / (sum(right) + wrong) if any(right) or wrong else None
