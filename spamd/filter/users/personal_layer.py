"""A user's personal layer: mail that resembles one of their own lessons is pulled towards its label."""

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.classifier import Assessment
from spamd.bayes.weighting import HAM, SPAM
from spamd.learning.shared_memory import LessonIndex
from spamd.tokens.sketch import SKETCH, content_similarity, nearness, similarity

_PULL_FROM, _FULL_PULL = 0.52, 0.62
_CLEARLY_NEARER = 0.08
_COPY = 0.65
_ALIKE_IN_CONTENT = 0.25  # Spam under good mail's headers shares less than this with its text and links.
_PAST_THRESHOLD = 2.0
_HAM_TARGET = -3.0
_NEWEST_LESSONS = 5000  # Bounds the time that one user's layer adds to a scan.


def personal_log_odds(
    index: LessonIndex, rows: NDArray[np.intp], sketch: bytes, site: Assessment, *, is_vouched: bool
) -> float:
    """Return what the lessons in `rows` add to the site's log-odds."""
    if len(rows) > _NEWEST_LESSONS:
        rows = rows[index.rows["id"][rows].argpartition(-_NEWEST_LESSONS)[-_NEWEST_LESSONS:]]
    message, lessons, labels = np.frombuffer(sketch, SKETCH)[0], index.sketches.take(rows), index.rows["label"][rows]
    shared = similarity(lessons["sample"], message["sample"])
    same_sender = lessons["sender"] == message["sender"]
    near = nearness(shared, same_sender & bool(message["sender"]))
    if near.max(initial=0) <= _PULL_FROM:  # As for most mail, and for most of a message's recipients.
        return 0.0
    # A copy of good mail whose links lead elsewhere is how phishing is made.
    relinked = (shared >= _COPY) & (lessons["hosts"] != message["hosts"])
    genuine = (labels == HAM) & same_sender & ~relinked
    if site.log_odds >= site.threshold and not is_vouched and genuine.any():
        # Anyone can write that From line, so only what the message says can save it.
        genuine &= content_similarity(lessons["sample"], message["sample"]) >= _ALIKE_IN_CONTENT
    spam = float(near.max(where=labels == SPAM, initial=0))
    any_ham = float(near.max(where=labels == HAM, initial=0))
    if spam > any_ham:
        if site.log_odds < 0:
            # Reporting such a copy must not condemn the original, so that takes a second report.
            second = np.sort(np.append(near[labels == SPAM], 0))[-2]
            spam = float(near.max(where=(labels == SPAM) & ~relinked, initial=second))
        return _pull(spam, any_ham) * max(0.0, site.threshold + _PAST_THRESHOLD - site.log_odds)
    return _pull(float(near.max(where=genuine, initial=0)), spam) * min(0.0, _HAM_TARGET - site.log_odds)


def _pull(nearest: float, rival: float) -> float:
    closeness = (nearest - _PULL_FROM) / (_FULL_PULL - _PULL_FROM)
    return max(0.0, min(1.0, closeness, (nearest - rival) / _CLEARLY_NEARER))
