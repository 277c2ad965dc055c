"""The two-class multinomial naive Bayes that scores mail, and how sure it must be to call a message spam.

docs/classifier.md gives the reasons for these constants.
"""

import math
from collections.abc import Sequence
from itertools import compress
from operator import sub

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from spamd.bayes import traits as trait
from spamd.bayes.table import CountTable
from spamd.bayes.traits import Kind
from spamd.bayes.weighting import HAM, SPAM, UNIT

LESSONS_TO_BE_READY = 20
TOTALS_SHAPE = (2, 1 + trait.TALLY_SIZE)
THRESHOLD = 1.4  # The log-odds at which mail is spam, before any caution.
FORGED_LOG_ODDS = 1.0  # Short of the threshold, since mailing lists break DMARC too.

_FIELD_GAINS = (1.6, 0.75, 0.25, 2.05, 0.9, 1.05)  # In the order of the tokenizer's fields.
_HEADERS, _STRUCTURE, _TEXT = 0, 2, 3
_GAIN = 1.65
_SHORT_FIELD = 29
_LENGTH_POWER = 0.61
_FIELDS_POWER = 0.75
_ALPHA = 0.35 * UNIT
_TOTALS_POWER = 0.98
_TOTALS_SMOOTHING = 100 * UNIT
_PRIOR = 0.45  # Ham is learned to a wider margin than spam, and this takes some of that back.

_SHAPE_GAIN, _SENDER_GAIN, _VOUCHER_GAIN = 0.25, 0.2, 0.3
_MOST_TRAIT_LOG_ODDS = 6.0

_FEW_HAM_CAUTION = 5.0  # Over the square root of the ham lessons.
_HARMLESS_SPAM_PER_HAM = 4
_KIND_CAUTION, _NOTICE_CAUTION, _OWN_LINKS_CAUTION = 3.35, 1.5, 1.0
# A kind is half known when it has one ham lesson for this many of spam, with its spam counted within these bounds.
_SPAM_PER_HAM, _SPAM_ASSUMED, _MOST_SPAM = 10, 50, 1000
# A text is a known spam's if at most the first share of its tokens is new to spam, and is its own from the second.
_COPIED, _ORIGINAL = 0.05, 0.25
_SPAM_TO_MISLEAD = 5
_NEGLIGIBLE = 0.02


class Assessment(Struct, frozen=True, gc=False):
    log_odds: float
    threshold: float
    fields: list[float]  # These four add up to `log_odds`.
    shape: float
    sender: float
    prior: float
    unfamiliar: Kind | None  # Its kind, if the lack of good mail of that kind has at least doubled the threshold.


class _Estimates(Struct, frozen=True):
    totals: bytes  # What these were worked out from.
    alphas: tuple[NDArray[np.float32], ...]  # For each class, as arrays of no dimension, which numpy takes quickest.
    offset: float  # log P(token | spam) / P(token | ham) is the ratio of its smoothed counts, less this.
    ham: list[int]  # The tallies of traits.
    spam: list[int]
    is_ready: bool
    # These two are filled as needed, by the traits that are counted.
    wariness: dict[int, tuple[float, Kind]] = {}
    traits: dict[int, tuple[float, float]] = {}


class Classifier:
    """Scores and learns over arrays that the caller owns, which may be shared between processes.

    `totals` has a row for each class: the weight of all its tokens, then the tally of its lessons' traits.
    """

    def __init__(self, counts: NDArray[np.uint32], totals: NDArray[np.int64]) -> None:
        self.table, self.totals = CountTable(counts), totals
        self._slot_mask = np.array(len(counts) - 1, np.uint32)
        self._known: _Estimates | None = None

    def add(self, hashes: NDArray[np.uint32], label: int, weight: int, traits: int = 0) -> None:
        self.table.add(hashes & self._slot_mask, label, weight)
        if voucher := traits >> trait.VOUCHER_SHIFT:
            self.table.add(np.array([voucher], np.uint32) & self._slot_mask, label, weight)
        self.totals[label, 0] += weight * math.isqrt(len(hashes))

    def add_traits(self, traits: int, label: int, lessons: int) -> None:
        self.totals[label, 1:] += lessons * trait.tally_of(traits & trait.COUNTED)

    def evidence(self, hashes: NDArray[np.uint32], bounds: Sequence[int], traits: int) -> float:
        """The log-odds with no prior, by which lessons are weighed."""
        known = self._estimates()
        ratios = log_ratios(self._counts(hashes), known.alphas)
        return sum(_field_log_odds(ratios, bounds, known.offset)) + sum(self._trait_log_odds(traits, known))

    def assess(self, hashes: NDArray[np.uint32], bounds: Sequence[int], traits: int) -> Assessment:
        known, counts = self._estimates(), self._counts(hashes)
        fields = _field_log_odds(log_ratios(counts, known.alphas), bounds, known.offset)
        shape, sender = self._trait_log_odds(traits, known)
        prior, caution = _PRIOR * known.is_ready, 0.0
        wariness, kind = _wariest(traits & trait.COUNTED, known)
        if wariness > _NEGLIGIBLE:
            # What is usual for the kind must never be enough by itself, however spammy it looks.
            usual = fields[_HEADERS] + fields[_STRUCTURE] + shape
            caution = max(_KIND_CAUTION, usual) + _NOTICE_CAUTION * bool(traits & trait.NOTICE)
            caution += _OWN_LINKS_CAUTION * bool(traits & trait.OWN_LINKS)
            caution *= wariness * _originality(counts[bounds[_TEXT] : bounds[_TEXT + 1], SPAM])
        threshold = _threshold(known.ham[-1], known.spam[-1]) + caution
        unfamiliar = kind if caution >= THRESHOLD else None
        return Assessment(sum(fields) + shape + sender + prior, threshold, fields, shape, sender, prior, unfamiliar)

    def unfamiliar_kinds(self) -> list[Kind]:
        """Those of which the model has seen next to no good mail."""
        ham, spam = self._estimates().ham, self._estimates().spam
        return [kind for kind in trait.KINDS if _ignorance(kind, ham, spam) * _KIND_CAUTION >= THRESHOLD]

    def token_log_odds(self, hashes: NDArray[np.uint32], bounds: Sequence[int]) -> NDArray[np.float64]:
        """Each token's part of its field's log-odds."""
        known = self._estimates()
        ratios = log_ratios(self._counts(hashes), known.alphas)
        sizes = list(map(sub, bounds[1:], bounds))
        scales: NDArray[np.float64] = np.repeat(_field_scales(sizes), sizes)
        parts: NDArray[np.float64] = scales * (ratios.astype(np.float64) - known.offset)
        return parts

    def _counts(self, hashes: NDArray[np.uint32]) -> NDArray[np.float32]:
        return self.table.rows(hashes & self._slot_mask).astype(np.float32)

    def _trait_log_odds(self, traits: int, known: _Estimates) -> tuple[float, float]:
        """For the message's shape, and for its sender."""
        forged = FORGED_LOG_ODDS if traits & trait.FORGED else 0.0
        if not known.is_ready:
            return 0.0, forged
        if not (found := known.traits.get(counted := traits & trait.COUNTED)):
            found = known.traits[counted] = (
                _SHAPE_GAIN * _bounded(trait.shape_log_odds(counted, known.ham, known.spam)),
                _SENDER_GAIN * _bounded(trait.sender_log_odds(counted, known.ham, known.spam)) + forged,
            )
        if voucher := traits >> trait.VOUCHER_SHIFT:
            [ratio] = log_ratios(self._counts(np.array([voucher], np.uint32)), known.alphas).tolist()
            return found[0], found[1] + _VOUCHER_GAIN * (ratio - known.offset)
        return found

    def _estimates(self) -> _Estimates:
        known, totals = self._known, self.totals.tobytes()
        if not known or known.totals != totals:
            # Smoothing in proportion to each class's total keeps a token that neither has seen neutral.
            (ham_weight, *ham), (spam_weight, *spam) = self.totals.tolist()
            offset = _TOTALS_POWER * math.log((spam_weight + _TOTALS_SMOOTHING) / (ham_weight + _TOTALS_SMOOTHING))
            lean = math.exp(offset / 2)
            alphas = np.array(_ALPHA / lean, np.float32), np.array(_ALPHA * lean, np.float32)
            known = self._known = _Estimates(totals, alphas, offset, ham, spam, is_ready(ham[-1], spam[-1]))
        return known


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
    present, scales = 0.1, []
    for size, gain in zip(sizes, _FIELD_GAINS, strict=True):
        padded = size + _SHORT_FIELD
        present += gain * size / padded
        scales.append(gain * padded**-_LENGTH_POWER)
    overall = _GAIN * present**-_FIELDS_POWER
    return [overall * scale for scale in scales]


def _bounded(log_odds: float) -> float:
    return max(-_MOST_TRAIT_LOG_ODDS, min(_MOST_TRAIT_LOG_ODDS, log_odds))


def _threshold(hams: int, spams: int) -> float:
    """A model that has seen little ham finds unfamiliar ham spammy, the more so if it has seen much spam."""
    surplus = (min(spams, _MOST_SPAM) + LESSONS_TO_BE_READY) / (hams + LESSONS_TO_BE_READY) / _HARMLESS_SPAM_PER_HAM
    return THRESHOLD * (1 + math.log(max(1, surplus))) + _FEW_HAM_CAUTION / math.sqrt(hams + 1)


def _ignorance(kind: Kind, ham: list[int], spam: list[int]) -> float:
    """From 1, with no good mail of this kind, to 0."""
    spams = _SPAM_ASSUMED + min(_MOST_SPAM, trait.lessons_of_kind(spam, kind))
    return 1 / (1 + (_SPAM_PER_HAM * trait.lessons_of_kind(ham, kind) / spams) ** 3)


def _wariest(traits: int, known: _Estimates) -> tuple[float, Kind]:
    if not (found := known.wariness.get(traits)):
        kinds = trait.kinds_of_mail(traits)
        found = known.wariness[traits] = max([(_wariness(kind, known.ham, known.spam), kind) for kind in kinds])
    return found


def _wariness(kind: Kind, ham: list[int], spam: list[int]) -> float:
    """Plain or HTML form looks like spam only once spam has come in it. A notice reads like any phishing."""
    spams = trait.lessons_of_kind(spam, kind)
    return _ignorance(kind, ham, spam) * (1 if kind == "notice" else spams / (spams + _SPAM_TO_MISLEAD))


def _originality(in_spam: NDArray[np.float32]) -> float:
    """From 0, for a text whose words and pairs have all been seen in spam, to 1."""
    unseen = len(in_spam) - int(np.count_nonzero(in_spam))
    share = (unseen + 2) / (len(in_spam) + 4)
    return max(0.0, min(1.0, (share - _COPIED) / (_ORIGINAL - _COPIED)))


def still_needed(lessons: int) -> int:
    """Of one class, for the model to be ready."""
    return max(0, LESSONS_TO_BE_READY - lessons)


def is_ready(ham_lessons: int, spam_lessons: int) -> bool:
    return min(ham_lessons, spam_lessons) >= LESSONS_TO_BE_READY
