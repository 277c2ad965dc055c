"""The two-class multinomial naive Bayes that scores mail. docs/classifier.md explains it."""

import math
from collections.abc import Iterable, Sequence
from itertools import compress
from operator import sub
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from spamd.bayes import traits as trait
from spamd.bayes import tuning
from spamd.bayes.table import CountTable

HAM, SPAM = 0, 1
UNIT = 1024  # The weight of a full lesson. Weights are integers, so that sums are exact in any order.
TOTALS_SHAPE = (2, 1 + trait.TALLY_SIZE)
TEXT, SPELLING = 3, 4  # Their places among the tokenizer's fields.

Hashes = NDArray[np.uint32]


class Assessment(Struct, frozen=True, gc=False):
    log_odds: float
    threshold: float
    fields: list[float]  # These three add up to `log_odds`.
    sender: float
    starting_point: float

    @property
    def is_spam(self) -> bool:
        return self.log_odds >= self.threshold

    @property
    def is_sure_spam(self) -> bool:
        return self.log_odds >= self.threshold + tuning.SURE_MARGIN


class Supposition(NamedTuple):
    """A change of weight that is only tried."""

    hashes: Hashes
    label: int
    weight: int


class _Estimates(Struct, frozen=True):
    """The arrays have no dimension, which numpy takes quicker than a number."""

    totals: bytes  # What these were worked out from.
    alphas: tuple[NDArray[np.float32], ...]  # The smoothing of each class.
    offset: float  # log P(token | spam) / P(token | ham) is the log of the ratio of its smoothed counts, less this.
    neutral: NDArray[np.float32]  # The ratio of a token that is no evidence.
    prior_weight: NDArray[np.float32]
    ham: list[int]  # The tallies of answers.
    spam: list[int]
    is_ready: bool
    threshold: float
    answers: dict[int, float] = {}  # Their log-odds, filled as needed.


class Classifier:
    """Scores and learns over arrays that the caller owns, which may be shared between processes.

    `totals` has a row for each class: the weight of all its tokens, then the tally of its lessons' answers.
    `prior` says for each slot how many of the built-in good messages have its token.
    """

    def __init__(self, counts: NDArray[np.uint32], totals: NDArray[np.int64], prior: NDArray[np.uint8]) -> None:
        self.table, self.totals, self._prior = CountTable(counts), totals, prior
        self._slot_mask = np.array(len(counts) - 1, np.uint32)
        self._known: _Estimates | None = None

    def add(self, hashes: Hashes, label: int, weight: int, traits: int = 0) -> None:
        self.table.add(hashes & self._slot_mask, label, weight)
        if voucher := traits >> trait.VOUCHER_SHIFT:
            self.table.add(np.array([voucher], np.uint32) & self._slot_mask, label, weight)
        self.totals[label, 0] += weight * math.isqrt(len(hashes))

    def add_traits(self, traits: int, label: int, lessons: int) -> None:
        self.totals[label, 1:] += lessons * trait.tally_of(traits & trait.ANSWERS)

    def supposing(self, changes: Iterable[Supposition]) -> "Classifier":
        """Return one that scores as if these had been added. The table that scans are reading stays as it is."""
        supposed = Classifier(self.table.counts, self.totals.copy(), self._prior)
        table = supposed.table = _SupposedTable(self.table)
        for hashes, label, weight in changes:
            table.changes.append(Supposition(hashes & self._slot_mask, label, weight))
            supposed.totals[label, 0] += weight * math.isqrt(len(hashes))
        return supposed

    def evidence(self, hashes: Hashes, bounds: Sequence[int], traits: int) -> float:
        """The log-odds from the site's lessons alone, by which a new one is weighed."""
        known = self._estimates()
        ratios = log_ratios(self.table.rows(hashes & self._slot_mask).astype(np.float32), known.alphas)
        return sum(_field_log_odds(ratios, bounds, known.offset)) + self._sender_log_odds(traits, known)

    def assess(self, hashes: Hashes, bounds: Sequence[int], traits: int) -> Assessment:
        known = self._estimates()
        fields = _field_log_odds(self._excused_log_ratios(hashes, known), bounds, known.offset)
        if traits & trait.PASSAGE:  # Even good mail has a worst passage, so that one must make the model sure.
            fields[TEXT] -= tuning.SURE_MARGIN
        sender, starting_point = self._sender_log_odds(traits, known), tuning.STARTING_POINT * known.is_ready
        return Assessment(sum(fields) + sender + starting_point, known.threshold, fields, sender, starting_point)

    def leanings(self, hashes: Hashes) -> NDArray[np.float32]:
        """How far each token leans to spam, before its field is scaled."""
        known = self._estimates()
        ratios = self._excused_log_ratios(hashes, known)
        ratios -= known.offset
        return ratios

    def token_log_odds(self, hashes: Hashes, bounds: Sequence[int]) -> NDArray[np.float64]:
        """Each token's part of its field's log-odds."""
        sizes = list(map(sub, bounds[1:], bounds))
        parts: NDArray[np.float64] = np.repeat(_field_scales(sizes), sizes) * self.leanings(hashes)
        return parts

    def seen_in(self, label: int, hashes: Hashes, over_weight: int = 0) -> NDArray[np.bool_]:
        seen: NDArray[np.bool_] = self.table.rows(hashes & self._slot_mask)[:, label] > over_weight
        return seen

    def _excused_log_ratios(self, hashes: Hashes, known: _Estimates) -> NDArray[np.float32]:
        """The prior can make a token neutral, but never a sign of good mail."""
        slots = hashes & self._slot_mask
        counts = self.table.rows(slots).astype(np.float32)
        spam, ham = counts[:, SPAM] + known.alphas[SPAM], counts[:, HAM] + known.alphas[HAM]
        excused = self._prior.take(slots) * known.prior_weight
        excused += ham
        ratios: NDArray[np.float32] = np.maximum(spam / excused, np.minimum(spam / ham, known.neutral))
        np.log(ratios, ratios)
        return ratios

    def _sender_log_odds(self, traits: int, known: _Estimates) -> float:
        forged = tuning.FORGED_LOG_ODDS if traits & trait.FORGED else 0.0
        if not known.is_ready:
            return forged
        if (learned := known.answers.get(answers := traits & trait.ANSWERS)) is None:
            learned = known.answers[answers] = trait.answers_log_odds(answers, known.ham, known.spam)
        if voucher := traits >> trait.VOUCHER_SHIFT:
            counts = self.table.rows(np.array([voucher], np.uint32) & self._slot_mask).astype(np.float32)
            learned += float(log_ratios(counts, known.alphas)[0]) - known.offset
        return forged + tuning.MARKUP_GAIN * learned

    def _estimates(self) -> _Estimates:
        known, totals = self._known, self.totals.tobytes()
        if not known or known.totals != totals:
            (ham_weight, *ham), (spam_weight, *spam) = self.totals.tolist()
            ham_weight += tuning.TOTAL_SMOOTHING * UNIT
            spam_weight += tuning.TOTAL_SMOOTHING * UNIT
            # Smoothing in proportion to each class's total keeps a token that neither has seen neutral.
            neutral, alpha = spam_weight / ham_weight, tuning.TOKEN_SMOOTHING * UNIT
            known = self._known = _Estimates(
                totals,
                (np.array(alpha / math.sqrt(neutral), np.float32), np.array(alpha * math.sqrt(neutral), np.float32)),
                math.log(neutral),
                np.array(neutral, np.float32),
                np.array(tuning.PRIOR_SHARE * ham_weight, np.float32),
                ham,
                spam,
                is_ready(ham[-1], spam[-1]),
                _threshold(ham[-1], spam[-1]),
            )
        return known


class _SupposedTable(CountTable):
    def __init__(self, real: CountTable) -> None:
        super().__init__(real.counts)
        self.changes: list[Supposition] = []

    def rows(self, tokens: NDArray[np.integer]) -> NDArray[Any]:
        counts = super().rows(tokens).astype(np.int64)
        for slots, label, weight in self.changes:
            counts[np.isin(tokens, slots), label] += weight
        return counts


def log_ratios(counts: NDArray[np.float32], alphas: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
    """Of each token's smoothed count in spam to that in ham."""
    ratios = counts[:, SPAM] + alphas[SPAM]
    ratios /= counts[:, HAM] + alphas[HAM]
    np.log(ratios, ratios)
    return ratios


def _field_log_odds(ratios: NDArray[np.float32], bounds: Sequence[int], offset: float) -> list[float]:
    sizes = list(map(sub, bounds[1:], bounds))
    # reduceat cannot express an empty field, so those are left out.
    sums = iter(np.add.reduceat(ratios, list(compress(bounds, sizes))).tolist())
    return [
        scale * (next(sums) - size * offset) if size else 0.0
        for size, scale in zip(sizes, _field_scales(sizes), strict=True)
    ]


def _field_scales(sizes: list[int]) -> list[float]:
    """Keep long fields from drowning short ones, and a note with two fields comparable with a newsletter's six."""
    header, markup = tuning.HEADER_GAIN, tuning.MARKUP_GAIN
    gains = (header, markup, markup, tuning.TEXT_GAIN, tuning.SPELLING_GAIN, header)
    filled, scales = 0.0, []
    for size, gain in zip(sizes, gains, strict=True):
        length = size + tuning.SHORT_FIELD
        filled += gain * size / length
        scales.append(gain * length**-tuning.LENGTH_POWER)
    overall = (sum(gains) / filled) ** tuning.LENGTH_POWER if filled else 0.0
    return [overall * scale for scale in scales]


def _threshold(hams: int, spams: int) -> float:
    """A model that has seen little ham finds unfamiliar ham spammy, the more so if it has seen much spam."""
    hams = max(hams, tuning.LESSONS_TO_BE_READY)
    return tuning.THRESHOLD + tuning.FEW_HAM_CAUTION * math.pow(spams / hams, tuning.IMBALANCE_POWER) / math.sqrt(hams)


def still_needed(lessons: int) -> int:
    """Of one class, for the model to be ready."""
    return max(0, tuning.LESSONS_TO_BE_READY - lessons)


def is_ready(ham_lessons: int, spam_lessons: int) -> bool:
    return min(ham_lessons, spam_lessons) >= tuning.LESSONS_TO_BE_READY
