"""A user's personal layer: mail that resembles one of their own lessons is pulled towards its label."""

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.classifier import HAM, SPAM
from spamd.learning.shared_memory import LessonIndex
from spamd.tokens.sketch import SKETCH, similarity

# Unrelated mail shares up to 0.48 of its tokens. Issues of one newsletter share 0.34 or more, and their sender.
_SAME_SENDER = 0.3
_PULL_FROM, _FULL_PULL = 0.52, 0.62
_CLEARLY_NEARER = 0.08
_COPY = 0.65
_PAST_THRESHOLD = 2.0
_HAM_TARGET = -3.0
_NEWEST_LESSONS = 5000  # Bounds the time that one user's layer adds to a scan.


def personal_log_odds(
    index: LessonIndex, rows: NDArray[np.intp], sketch: bytes, site: float, threshold: float
) -> float:
    """Return what the lessons in `rows` add to the site's log-odds."""
    if len(rows) > _NEWEST_LESSONS:
        rows = rows[index.rows["id"][rows].argpartition(-_NEWEST_LESSONS)[-_NEWEST_LESSONS:]]
    message, lessons, labels = np.frombuffer(sketch, SKETCH)[0], index.sketches.take(rows), index.rows["label"][rows]
    shared = similarity(lessons["sample"], message["sample"])
    same_sender = lessons["sender"] == message["sender"]
    nearness = shared + _SAME_SENDER * same_sender
    # A copy of good mail whose links lead elsewhere is how phishing is made.
    relinked = (shared >= _COPY) & (lessons["hosts"] != message["hosts"])
    genuine = same_sender & ~relinked
    spam = float(nearness.max(where=labels == SPAM, initial=0))
    ham = float(nearness.max(where=(labels == HAM) & genuine, initial=0))
    any_ham = float(nearness.max(where=labels == HAM, initial=0))
    if spam > any_ham:
        if site < 0:
            # Reporting such a copy must not condemn the original, so that takes a second report.
            second = np.sort(np.append(nearness[labels == SPAM], 0))[-2]
            spam = float(nearness.max(where=(labels == SPAM) & ~relinked, initial=second))
        return _pull(spam, any_ham) * max(0.0, threshold + _PAST_THRESHOLD - site)
    return _pull(ham, spam) * min(0.0, _HAM_TARGET - site)


def _pull(nearest: float, rival: float) -> float:
    closeness = (nearest - _PULL_FROM) / (_FULL_PULL - _PULL_FROM)
    return max(0.0, min(1.0, closeness, (nearest - rival) / _CLEARLY_NEARER))
