"""How much to learn from a message, given what it scores now. docs/classifier.md gives the reasons."""

import math
from typing import Literal, NamedTuple

HAM, SPAM = 0, 1
UNIT = 1024  # The weight of a full lesson. Weights are integers, so that sums are exact in any order.
LEAST_WEIGHT = 1

_NEED_WIDTH, _TRUST_WIDTH = 0.75, 0.25


class Weighting(NamedTuple):
    """Most if a message is near the border, next to nothing if the model is rightly sure, and little if the model
    flatly contradicts the label, which is then more often wrong than the model.

    Its `agreement` is the model's evidence for its label, in log-odds.
    """

    margin: float  # The agreement past which no more weight is needed.
    doubt_beyond: float  # The disagreement past which the label is doubted.
    least_trust: float
    most: int = UNIT

    def need(self, agreement: float) -> float:
        return _logistic((self.margin - agreement) / _NEED_WIDTH)

    def trust(self, agreement: float) -> float:
        return self.least_trust + (1 - self.least_trust) * _logistic((agreement + self.doubt_beyond) / _TRUST_WIDTH)


Standing = Literal["taught", "reported", "observed"]  # A report is one user's word among several.

# For ham and for spam. People keep some spam, and what was missed seldom reaches Junk, so kept mail counts for less.
FIRST: dict[Standing, tuple[Weighting, Weighting]] = {
    "taught": (Weighting(3.7, 2.5, 0.2), Weighting(2.7, 1.4, 0.08)),
    "reported": (Weighting(3.7, 2.5, 0.2, UNIT // 2), Weighting(2.7, 1.4, 0.08)),
    "observed": (Weighting(2.8, 0.0, 0.2, 384), Weighting(3.7, 1.4, 0.08)),
}
# For top-ups. The model has seen these lessons, so any that it still contradicts is doubted.
AGAIN: dict[Standing, tuple[Weighting, Weighting]] = {
    "taught": (Weighting(2.8, 1.0, 0.03), Weighting(2.6, 0.6, 0.005)),
    "reported": (Weighting(2.8, 1.0, 0.03, UNIT // 2), Weighting(2.6, 0.6, 0.005)),
    "observed": (Weighting(1.9, 1.0, 0.03, 384), Weighting(3.6, 0.6, 0.005)),
}


def _logistic(x: float) -> float:
    return 0.5 + 0.5 * math.tanh(x / 2)
