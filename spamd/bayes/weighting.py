"""How much to learn from a message, given what it scores now. docs/classifier.md gives the reasons."""

import math
from typing import NamedTuple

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


# Each pair is for ham and for spam.
TAUGHT = Weighting(3.7, 1.5, 0.1), Weighting(2.7, 1.4, 0.02)
TAUGHT_AGAIN = Weighting(2.8, 0.3, 0.03), Weighting(2.6, 0.6, 0.005)
# People keep some spam, and the spam that was missed seldom reaches Junk. So kept mail counts for less.
OBSERVED = Weighting(2.8, 1.5, 0.1, 384), Weighting(3.7, 3.2, 0.02)
OBSERVED_AGAIN = Weighting(1.9, 0.3, 0.03, 384), Weighting(3.6, 0.6, 0.005)


def _logistic(x: float) -> float:
    return 0.5 + 0.5 * math.tanh(x / 2)
