"""What a verdict does to a message's headers, in SpamAssassin's form, for every hook."""

import hashlib
from typing import NamedTuple

from spamd import __version__
from spamd.mail.headers.other_filters import FLAGGED_BY
from spamd.settings.schema import Policy
from spamd.verdict import Verdict

_MOST_STARS = 50

QUARANTINE_HEADER = ("X-Spam-Quarantine", "YES")


class Marks(NamedTuple):
    """The arguments of `rewrite`."""

    add: list[tuple[str, str]]  # ASCII, folded with a bare LF.
    subject_tag: str
    shadow: bool


def marks_for(verdict: Verdict, policy: Policy) -> Marks:
    """Sieve rules look for "yes", so no rule is named after Bayes."""
    if verdict.rule == "SWITCHED_OFF":
        return Marks([], "", verdict.shadow)
    is_spam, score = verdict.label == "spam", f"{verdict.score:.1f}"
    status = (
        f"{'Yes' if is_spam else 'No'}, score={score} required={verdict.required_score:.1f} tests={verdict.rule}"
        f"\n\tautolearn=no version={__version__}"
    )
    # A header of its own, since a later filter may replace every X-Spam-* one.
    stamp = [("X-Spamd-Client", verdict.client_stamp)] if verdict.client_stamp else []
    if verdict.shadow:
        return Marks([("X-Spamd-Status", status), ("X-Spamd-Score", score), *stamp], "", True)
    stars = "*" * min(int(verdict.score), _MOST_STARS)
    headers = [("X-Spam-Status", status), ("X-Spam-Level", stars), ("X-Spam-Score", score), *stamp]
    if verdict.flagged_by:  # Its own headers are about to go, and each mailbox's verdict needs them.
        headers.append((FLAGGED_BY, verdict.flagged_by))
    if is_spam:
        return Marks([("X-Spam-Flag", "YES"), *headers], policy.subject_tag, False)
    return Marks(headers, "", False)


def client_stamp(address: str, author: str, key: bytes) -> str:
    """Carries one of the site's own clients from the hook to the delivery, in a form that no sender can make."""
    text = f"{address} {author}".encode(errors="replace")
    return f"{address}/{hashlib.blake2b(text, digest_size=8, key=key, person=b'client').hexdigest()}"
