"""A message's traits as the bits of one number, and the Bernoulli model over them. Stores keep these bits."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

# The lowest eight bits tell of a message's shape, and are kept with its tokens.
_SHAPE_BITS = 8
SHAPE = (1 << _SHAPE_BITS) - 1
_HTML = 1 << 6
NOTICE = 1 << 8
FORGED = 1 << 9  # It failed DMARC, and the domain asks for such mail to be refused or held.

# Each question has a bit for no and the next for yes. With neither it is unanswered, and then it is no evidence.
Question = Literal["vouched", "spf_fails", "dmarc_fails", "dkim_fails", "own_links", "disguised_link", "claims_address"]
_QUESTIONS: dict[Question, int] = {
    "vouched": 10,
    "spf_fails": 12,
    "dmarc_fails": 14,
    "dkim_fails": 16,
    "own_links": 18,
    "disguised_link": 20,
    "claims_address": 22,
}
_COUNTED_BITS = 24
COUNTED = (1 << _COUNTED_BITS) - 1
VOUCHER_SHIFT = 32  # Above this is the hash of the domain that is vouched for, or 0.

Kind = Literal["plain", "html", "notice"]
KINDS: tuple[Kind, ...] = ("plain", "html", "notice")

# A class's tally has a count for each bit, then for each kind, then for all of its lessons.
TALLY_SIZE = _COUNTED_BITS + len(KINDS) + 1

_SHAPE_SMOOTHING, _SENDER_SMOOTHING = 10, 20  # In lessons.


def answer(question: Question, is_so: bool) -> int:
    return 1 << _QUESTIONS[question] + is_so


OWN_LINKS = answer("own_links", True)


def kinds_of_mail(traits: int) -> tuple[Kind, ...]:
    form: Kind = "html" if traits & _HTML else "plain"
    return (form, "notice") if traits & NOTICE else (form,)


def lessons_of_kind(tally: list[int], kind: Kind) -> int:
    return tally[_COUNTED_BITS + KINDS.index(kind)]


@lru_cache(maxsize=1024)
def tally_of(traits: int) -> NDArray[np.int64]:
    bits = [traits >> bit & 1 for bit in range(_COUNTED_BITS)]
    return np.array([*bits, *(kind in kinds_of_mail(traits) for kind in KINDS), 1], np.int64)


def shape_log_odds(traits: int, ham: list[int], spam: list[int]) -> float:
    hams, spams, odds = ham[-1], spam[-1], 1.0
    for bit in range(_SHAPE_BITS):
        alike = (ham[bit], spam[bit]) if traits >> bit & 1 else (hams - ham[bit], spams - spam[bit])
        odds *= _odds(*alike, hams, spams, _SHAPE_SMOOTHING)
    return math.log(odds)


def sender_log_odds(traits: int, ham: list[int], spam: list[int]) -> float:
    """Only the lessons that answer a question are compared, so those from before it was asked change nothing."""
    odds = 1.0
    for no in _QUESTIONS.values():
        if given := traits >> no & 3:
            bit = no + given // 2
            odds *= _odds(ham[bit], spam[bit], ham[no] + ham[no + 1], spam[no] + spam[no + 1], _SENDER_SMOOTHING)
    return math.log(odds)


def _odds(ham: int, spam: int, hams: int, spams: int, smoothing: int) -> float:
    """Both classes are smoothed towards their joint rate, so it takes lessons of both to tell them apart."""
    if not (0 <= ham <= hams and 0 <= spam <= spams):  # The learner is halfway through an update.
        return 1.0
    expected = smoothing * (ham + spam + 1) / (hams + spams + 2)
    return (spam + expected) / (spams + smoothing) * (hams + smoothing) / (ham + expected)
