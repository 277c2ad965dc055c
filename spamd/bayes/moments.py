"""A running weighted mean and variance that samples can join and leave (Chan, Golub and LeVeque's update)."""

from typing import NamedTuple

import numpy as np

from spamd.bayes.model import NOT_LEARNED
from spamd.bayes.samples import Floats

# As parts of the largest sum of squares so far: what is only rounding, and what is too negative to be.
_NOISE = 1e-14
_CLEARLY_NEGATIVE = -1e-6


class Moments(NamedTuple):
    weight: float
    origin: Floats  # An early sample. Measured from it, a large offset costs no digits and a constant is exactly 0.
    shift: Floats  # From the origin to the mean.
    squares: Floats  # The weighted sum of squared distances from the mean.
    peak_squares: Floats

    @classmethod
    def empty(cls, features: int) -> "Moments":
        zeros = np.zeros(features)
        return cls(0.0, zeros, zeros, zeros, zeros)

    def mean(self) -> Floats:
        return self.origin + self.shift

    def variance(self) -> Floats:
        return self.squares / (self.weight or 1)

    def plus(self, X: Floats, weights: Floats) -> "Moments":
        if not (weight := float(weights.sum())):
            return self
        origin = self.origin if self.weight else X[weights.argmax()].copy()
        shift, squares = _summary(X - origin, weights, weight)
        total, gap = self.weight + weight, shift - self.shift
        squares += self.squares + gap * gap * (self.weight * weight / total)
        return Moments(total, origin, self.shift + gap * (weight / total), squares, self.peak_squares)

    def minus(self, X: Floats, weights: Floats, weight_left: float) -> "Moments":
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
        return Moments(weight_left, self.origin, self.shift - gap * (weight / weight_left), left, peaks)


def _summary(X: Floats, weights: Floats, weight: float) -> tuple[Floats, Floats]:
    """Return the mean and the sum of squares about it. Overwrites X."""
    if len(X) == 1:
        return X[0], np.zeros(X.shape[1])
    mean = weights @ X / weight
    X -= mean
    X *= X
    return mean, weights @ X
