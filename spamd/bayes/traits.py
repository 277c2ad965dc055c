"""What is known of a message beside its tokens, as the bits of one number. Stores keep these bits."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from spamd.bayes import tuning

# Older lessons have other traits in the bits below these, which are no longer read.
FORGED = 1 << 9  # It failed DMARC, and the domain asks for such mail to be refused or held.
BULK = 1 << 24  # It says that it is a newsletter or a list's mail.
PASSAGE = 1 << 25  # The tokens of its text come from its worst passage.
BORROWED_NAME = 1 << 26  # Good mail has had its sender's name, but only from other addresses.
VOUCHER_SHIFT = 32  # Above this is the hash of the domain that is vouched for, or 0.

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
ANSWERS = sum(3 << bit for bit in _QUESTIONS.values())
# A class's tally has a count for each bit, and then one for all of its lessons.
TALLY_SIZE = ANSWERS.bit_length() + 1


def answer(question: Question, is_so: bool) -> int:
    return 1 << _QUESTIONS[question] + is_so


OWN_LINKS = answer("own_links", True)


@lru_cache(maxsize=1024)
def tally_of(answers: int) -> NDArray[np.int64]:
    return np.array([*(answers >> bit & 1 for bit in range(TALLY_SIZE - 1)), 1], np.int64)


def answers_log_odds(answers: int, ham: list[int], spam: list[int]) -> float:
    """Only the lessons that answer a question are compared, so those from before it was asked change nothing."""
    odds = 1.0
    for no in _QUESTIONS.values():
        if given := answers >> no & 3:
            bit = no + given // 2
            odds *= _odds(ham[bit], spam[bit], ham[no] + ham[no + 1], spam[no] + spam[no + 1])
    return math.log(odds)


def _odds(ham: int, spam: int, hams: int, spams: int) -> float:
    """Both classes are smoothed towards their joint rate, so it takes lessons of both to tell them apart."""
    smoothing = tuning.LESSONS_TO_BE_READY
    expected = smoothing * (ham + spam + 1) / (hams + spams + 2)
    return (spam + expected) / (spams + smoothing) * (hams + smoothing) / (ham + expected)
