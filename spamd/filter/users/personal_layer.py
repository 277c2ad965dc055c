"""A user's personal layer: mail that resembles one of their own reports is pulled to its label."""

import numpy as np
from numpy.typing import NDArray

from spamd.bayes import tuning
from spamd.bayes.classifier import HAM, SPAM, TEXT, Assessment
from spamd.bayes.traits import BULK, VOUCHER_SHIFT
from spamd.learning.shared_memory import Memory
from spamd.tokens.sketch import CONTENT, SKETCH, TITLE, WORDING, nearness, probed, similarity
from spamd.tokens.tokenizer import Tokens

_NEWEST_LESSONS = 5000  # Bounds the time that one user's layer adds to a scan.


def personal_log_odds(memory: Memory, rows: NDArray[np.intp], sketch: bytes, tokens: Tokens, site: Assessment) -> float:
    """Return what the lessons in `rows` add to the site's log-odds. The most similar one decides."""
    index = memory.index
    if len(rows) > _NEWEST_LESSONS:
        rows = rows[index.rows["id"][rows].argpartition(-_NEWEST_LESSONS)[-_NEWEST_LESSONS:]]
    [message], lessons = np.frombuffer(sketch, SKETCH), index.sketches.take(rows)
    near = nearness(lessons, message)
    if not (similar := (near > tuning.SIMILAR).nonzero()[0]).size:
        return 0.0
    lessons, near, labels = lessons[similar], near[similar], index.rows["label"][rows[similar]]
    sure = site.threshold + tuning.SURE_MARGIN
    if near.max(where=labels == SPAM, initial=0) > near.max(where=labels == HAM, initial=0):
        is_condemned = _condemn(lessons[labels == SPAM], message, tokens, site, memory)
        return max(0.0, sure - site.log_odds) if is_condemned else 0.0
    is_spared = _spare(lessons[labels == HAM], message, tokens, site)
    return min(0.0, -sure - site.log_odds) if is_spared else 0.0


def _spare(reports: NDArray[np.void], message: np.void, tokens: Tokens, site: Assessment) -> bool:
    genuine = (reports["sender"] == message["sender"]) & ~_is_relinked(reports, message)
    if site.is_spam and not tokens.traits >> VOUCHER_SHIFT:
        # Anyone can write that From line, so only what the message says can save it.
        genuine &= _says_the_same(reports, message, CONTENT)
    return bool(genuine.any())


def _condemn(reports: NDArray[np.void], message: np.void, tokens: Tokens, site: Assessment, memory: Memory) -> bool:
    # Reporting one forgery must not condemn the original.
    if site.log_odds < 0 and len(reports) == 1 and _is_relinked(reports, message).all():
        return False
    # Whoever reports a newsletter means all of it. Other mail may be a scam inside a template that good mail shares.
    if tokens.traits & BULK or _is_near_copy(reports, message, tokens).any():
        return True
    return bool(_says_the_same(reports, message, CONTENT & ~memory.classifier.seen_in(HAM, probed(tokens))).any())


def _is_relinked(reports: NDArray[np.void], message: np.void) -> NDArray[np.bool_]:
    """A copy of good mail whose links lead elsewhere is how phishing is made."""
    relinked: NDArray[np.bool_] = reports["hosts"] != message["hosts"]
    return relinked & (similarity(reports, message, WORDING) > tuning.SIMILAR)


def _says_the_same(reports: NDArray[np.void], message: np.void, probes: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return similarity(reports, message, probes) > tuning.SIMILAR - tuning.SAME_SENDER


def _is_near_copy(reports: NDArray[np.void], message: np.void, tokens: Tokens) -> NDArray[np.bool_]:
    """Any two short notes under one banner or footer differ by few words, so the title must be alike too."""
    length = tokens.bounds[TEXT + 1] - tokens.bounds[TEXT]
    differing = length * (1 - similarity(reports, message, WORDING))
    return (differing < tuning.NEAR_COPY_TOKENS) & (similarity(reports, message, TITLE) > tuning.SIMILAR)
