"""The two-class multinomial naive Bayes that scores mail, and how much each lesson should weigh.

docs/classifier.md gives the reasons for these constants.
"""

import math
from collections.abc import Sequence
from itertools import compress
from operator import sub
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.table import CountTable

HAM, SPAM = 0, 1
UNIT = 1024  # The weight of a full lesson. Weights are integers, so that sums are exact in any order.
LESSONS_TO_BE_READY = 20
LEAST_WEIGHT = 1

_FIELD_GAINS = (1.15, 0.85, 0.4, 1.55, 0.85, 0.9)  # In the order of the tokenizer's fields.
_GAIN = 1.7
_SHORT_FIELD = 35
_LENGTH_POWER = 0.59
_FIELDS_POWER = 0.75
_ALPHA = 0.6 * UNIT
_TOTALS_POWER = 0.92
_TOTALS_SMOOTHING = 50 * UNIT

_TRAITS = 8
_TRAITS_GAIN = 0.3
_MOST_TRAIT_LOG_ODDS = 6.0
_TRAIT_COLUMNS = np.array([[1, *(traits >> bit & 1 for bit in range(_TRAITS))] for traits in range(1 << _TRAITS)])
TOTALS_SHAPE = (2, 2 + _TRAITS)

_THRESHOLD = 1.4
_HARMLESS_SPAM_PER_HAM = 2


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
        need = _logistic((self.margins[label] - agreement) / 0.55)
        trust = self.least_trust + (1 - self.least_trust) * _logistic((agreement + self.doubt_beyond) / 0.25)
        return int(UNIT * need * trust)


NEW_LESSON = Weighting((3.35, 1.65), doubt_beyond=1.5, least_trust=0.08)
REHEARSAL = Weighting((4.05, 2.35), doubt_beyond=0.1, least_trust=0.03)


class _Estimates(NamedTuple):
    totals: bytes  # What these were worked out from.
    alphas: NDArray[np.float32]
    offset: float  # log P(token | spam) / P(token | ham) is the ratio of its smoothed counts, less this.
    traits: dict[int, float]  # Filled as needed.


class Classifier:
    """Scores and learns over arrays that the caller owns, which may be shared between processes.

    `totals` has a row for each class: the weight of all its tokens, its lessons, and how many had each trait.
    """

    def __init__(self, counts: NDArray[np.uint32], totals: NDArray[np.int64]) -> None:
        self.table, self.totals = CountTable(counts), totals
        self._slot_mask = np.array(len(counts) - 1, np.intp)
        self._known: _Estimates | None = None

    def add(self, hashes: NDArray[np.uint32], label: int, weight: int) -> None:
        self.table.add(hashes & self._slot_mask, label, weight)
        self.totals[label, 0] += weight * math.isqrt(len(hashes))

    def add_traits(self, traits: int, label: int, lessons: int) -> None:
        self.totals[label, 1:] += lessons * _TRAIT_COLUMNS[traits]

    def log_odds(self, hashes: NDArray[np.uint32], bounds: Sequence[int], traits: int) -> float:
        return sum(self.field_log_odds(hashes, bounds)) + self.trait_log_odds(traits)

    def field_log_odds(self, hashes: NDArray[np.uint32], bounds: Sequence[int]) -> list[float]:
        ratios, offset = self._log_ratios(hashes)
        sizes = list(map(sub, bounds[1:], bounds))
        # reduceat cannot express an empty field, so those are left out.
        sums = iter(np.add.reduceat(ratios, list(compress(bounds, sizes))).tolist())
        return [
            scale * (next(sums) - size * offset) if size else 0.0
            for size, scale in zip(sizes, _field_scales(sizes), strict=True)
        ]

    def token_log_odds(self, hashes: NDArray[np.uint32], bounds: Sequence[int]) -> NDArray[np.float64]:
        """Each token's part of `field_log_odds`."""
        ratios, offset = self._log_ratios(hashes)
        sizes = list(map(sub, bounds[1:], bounds))
        scales: NDArray[np.float64] = np.repeat(_field_scales(sizes), sizes)
        return scales * (ratios.astype(np.float64) - offset)

    def trait_log_odds(self, traits: int) -> float:
        """A Bernoulli model with add-one smoothing, in which a trait's absence is evidence too."""
        known = self._estimates().traits
        if traits not in known:
            (_, hams, *ham), (_, spams, *spam) = self.totals.tolist()
            odds = ((hams + 2) / (spams + 2)) ** _TRAITS
            for bit in range(_TRAITS):
                alike = (ham[bit], spam[bit]) if traits >> bit & 1 else (hams - ham[bit], spams - spam[bit])
                odds *= max(1, alike[SPAM] + 1) / max(
                    1, alike[HAM] + 1
                )  # The learner may be halfway through an update.
            bounded = max(-_MOST_TRAIT_LOG_ODDS, min(_MOST_TRAIT_LOG_ODDS, math.log(odds)))
            known[traits] = _TRAITS_GAIN * bounded if is_ready(hams, spams) else 0.0
        return known[traits]

    def _log_ratios(self, hashes: NDArray[np.uint32]) -> tuple[NDArray[np.float32], float]:
        _, alphas, offset, _ = self._estimates()
        logs = self.table.smoothed_logs(hashes & self._slot_mask, alphas)
        return logs[SPAM] - logs[HAM], offset

    def _estimates(self) -> _Estimates:
        known, totals = self._known, self.totals.tobytes()
        if not known or known.totals != totals:
            # Smoothing in proportion to each class's total keeps a token that neither has seen neutral.
            ham, spam = self.totals[:, 0].tolist()
            offset = _TOTALS_POWER * math.log((spam + _TOTALS_SMOOTHING) / (ham + _TOTALS_SMOOTHING))
            lean = math.exp(offset / 2)
            alphas = np.array([[_ALPHA / lean], [_ALPHA * lean]], np.float32)
            known = self._known = _Estimates(totals, alphas, offset, {})
        return known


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


def still_needed(lessons: int) -> int:
    """Of one class, for the model to be ready."""
    return max(0, LESSONS_TO_BE_READY - lessons)


def is_ready(ham_lessons: int, spam_lessons: int) -> bool:
    return min(ham_lessons, spam_lessons) >= LESSONS_TO_BE_READY


def spam_threshold(ham_lessons: int, spam_lessons: int) -> float:
    """The log-odds at which mail is spam. A model that has seen little ham finds unfamiliar ham spammy."""
    surplus = (spam_lessons + 1) / (ham_lessons + 1) / _HARMLESS_SPAM_PER_HAM
    return _THRESHOLD * (1 + math.log(surplus)) if surplus > 1 else _THRESHOLD
