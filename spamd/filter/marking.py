"""The headers that carry a verdict, in SpamAssassin's form, for every hook."""

from spamd import __version__
from spamd.filter.verdict import Verdict
from spamd.mail.headers.rewriting import rewrite
from spamd.settings.schema import SPAM_SCORE

_MOST_STARS = 50

QUARANTINE_HEADER = ("X-Spam-Quarantine", "YES")


def verdict_headers(verdict: Verdict) -> list[tuple[str, str]]:
    """ASCII, folded with a bare LF. Sieve rules look for "yes", so no rule is named after Bayes."""
    is_spam = verdict.label == "spam"
    status = (
        f"{'Yes' if is_spam else 'No'}, score={verdict.score:.1f} required={SPAM_SCORE:.1f} tests={verdict.rule}"
        f"\n\tautolearn=no version={__version__}"
    )
    headers = [("X-Spam-Flag", "YES")] if is_spam else []
    stars = "*" * min(int(verdict.score), _MOST_STARS)
    return [*headers, ("X-Spam-Status", status), ("X-Spam-Level", stars), ("X-Spam-Score", f"{verdict.score:.1f}")]


def mark(raw: bytes, verdict: Verdict, subject_tag: str) -> tuple[bytes, int]:
    """Return the new headers, and the offset in `raw` of the untouched rest."""
    return rewrite(raw, verdict_headers(verdict), subject_tag if verdict.label == "spam" else "")
