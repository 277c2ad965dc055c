"""The two-class multinomial naive Bayes that scores mail, and how much each lesson should weigh.

docs/classifier.md gives the reasons for these constants.
"""

import math
from collections.abc import Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.table import CountTable

HAM, SPAM = 0, 1
UNIT = 1024  # The weight of a full lesson. Weights are integers, so that sums are exact in any order.
LESSONS_TO_BE_READY = 20
LEAST_WEIGHT = 1

_FIELD_GAINS = (0.95, 0.8, 0.4, 1.55, 0.8, 0.9)  # In the order of the tokenizer's fields.
_GAIN = 1.95
_SHORT_FIELD = 28
_LENGTH_POWER = 0.62
_FIELDS_POWER = 0.8
_ALPHA = 0.7 * UNIT
_TOTALS_POWER = 0.92
_TOTALS_SMOOTHING = 80 * UNIT

_THRESHOLD = 1.25
_THRESHOLD_PER_IMBALANCE = 1.0


class Weighting(NamedTuple):
    """How much to learn from a message, given what it scores now.

    Most if it is near the border, next to nothing if the model is rightly sure, and little if the model
    flatly contradicts the label, which is then more often wrong than the model.
    """

    margins: tuple[float, float]  # The log-odds, on its own side, past which ham or spam needs no more weight.
    doubt_beyond: float  # The log-odds, on the other side, past which the label is doubted.
    least_trust: float

    def weight(self, log_odds: float, label: int) -> int:
        agreement = log_odds if label == SPAM else -log_odds
        need = _logistic((self.margins[label] - agreement) / 0.4)
        trust = self.least_trust + (1 - self.least_trust) * _logistic((agreement + self.doubt_beyond) / 0.25)
        return int(UNIT * need * trust)


NEW_LESSON = Weighting((3.6, 1.6), doubt_beyond=1.6, least_trust=0.08)
REHEARSAL = Weighting((4.4, 2.4), doubt_beyond=0.3, least_trust=0.03)


class Classifier:
    """Scores and learns over arrays that the caller owns, which may be shared between processes."""

    def __init__(self, counts: NDArray[np.uint32], totals: NDArray[np.int64]) -> None:
        self.table = CountTable(counts)
        self.totals = totals
        self._slot_mask = np.array(len(counts) - 1, np.intp)
        self._smoothing_for: list[int] = []
        self._smoothing = (np.ones((2, 1), np.float32), 0.0)

    def add(self, hashes: NDArray[np.uint32], label: int, weight: int) -> None:
        self.table.add(hashes & self._slot_mask, label, weight)
        self.totals[label] += weight * math.isqrt(len(hashes))

    def log_odds(self, hashes: NDArray[np.uint32], bounds: Sequence[int]) -> float:
        return sum(self.field_log_odds(hashes, bounds))

    def field_log_odds(self, hashes: NDArray[np.uint32], bounds: Sequence[int]) -> list[float]:
        ratios, offset = self._log_ratios(hashes)
        sizes = [end - start for start, end in pairwise(bounds)]
        # reduceat cannot express an empty field, so those are left out.
        sums = iter(np.add.reduceat(ratios, list(compress(bounds, sizes))).tolist())
        return [
            scale * (next(sums) - size * offset) if size else 0.0
            for size, scale in zip(sizes, _field_scales(sizes), strict=True)
        ]

    def token_log_odds(self, hashes: NDArray[np.uint32], bounds: Sequence[int]) -> NDArray[np.float64]:
        """Each token's part of `log_odds`."""
        ratios, offset = self._log_ratios(hashes)
        sizes = [end - start for start, end in pairwise(bounds)]
        scales: NDArray[np.float64] = np.repeat(_field_scales(sizes), sizes)
        return scales * (ratios.astype(np.float64) - offset)

    def _log_ratios(self, hashes: NDArray[np.uint32]) -> tuple[NDArray[np.float32], float]:
        """log P(token | spam) / P(token | ham) is the first result less the second."""
        totals = self.totals.tolist()
        if totals != self._smoothing_for:
            # Smoothing in proportion to each class's total keeps a token that neither has seen neutral.
            offset = _TOTALS_POWER * math.log((totals[SPAM] + _TOTALS_SMOOTHING) / (totals[HAM] + _TOTALS_SMOOTHING))
            lean = math.exp(offset / 2)
            self._smoothing = np.array([[_ALPHA / lean], [_ALPHA * lean]], np.float32), offset
            self._smoothing_for = totals
        alphas, offset = self._smoothing
        logs = self.table.smoothed_logs(hashes & self._slot_mask, alphas)
        return logs[SPAM] - logs[HAM], offset


def _field_scales(sizes: list[int]) -> list[float]:
    """Keep long fields from drowning short ones, and a note with two fields comparable with a newsletter's six."""
    present, scales = 0.1, []
    for size, gain in zip(sizes, _FIELD_GAINS, strict=True):
        padded = size + _SHORT_FIELD
        present += gain * size / padded
        scales.append(gain * padded**-_LENGTH_POWER)
    overall = _GAIN * present**-_FIELDS_POWER
    return [overall * scale for scale in scales]


def _logistic(x: float) -> float:
    return 0.5 + 0.5 * math.tanh(x / 2)


def is_ready(ham_lessons: int, spam_lessons: int) -> bool:
    return min(ham_lessons, spam_lessons) >= LESSONS_TO_BE_READY


def spam_threshold(ham_lessons: int, spam_lessons: int) -> float:
    """The log-odds at which mail is spam. A model that has seen little ham finds unfamiliar ham spammy."""
    return _THRESHOLD + _THRESHOLD_PER_IMBALANCE * max(0.0, math.log((spam_lessons + 1) / (ham_lessons + 1)))
