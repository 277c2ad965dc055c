"""What other spam filters made of a message, going by the headers that they left on it."""

import re

from spamd.mail.headers.parsing import Head

FILTERS = ("SpamAssassin", "Rspamd", "Bogofilter", "amavis")
_MARKS = frozenset(
    {b"x-spam", b"x-spam-status", b"x-spam-flag", b"x-spamd-result", b"x-rspamd-action", b"x-bogosity"}
    | {b"x-virus-scanned", b"x-spam_score", b"x-spam_report"}
)
FLAGGED_BY = "X-Spam-Flagged-By"
_OUR_STATUS = re.compile(
    rb"\stests=(?:LOOKS_\w+|REPORTED_\w+|NOT_READY|UNSCANNED|ALLOWED|DENIED|REPLY|CORRESPONDENT|GTUBE|OFF_FOR_SOME"
    rb"|OWN_MAIL|OTHER_FILTER)\s+autolearn=no(?:\s+version=|\s*$)",  # Exim's ACL writes no version.
    re.I,
)
_NUMBER = rb"-?\d{1,9}(?:\.\d{1,9})?"
_RSPAMD_STATUS = re.compile(rb"(?:yes|no), score=\S+")
_RSPAMD_SPAM_ACTIONS = (b"add header", b"add_header", b"rewrite subject", b"rewrite_subject", b"reject", b"quarantine")
_FLAG_OR_STATUS: dict[bytes, tuple[bytes, ...]] = {b"x-spam-flag": (b"yes",), b"x-spam-status": (b"yes",)}
_SPAM_MARKS: dict[str, dict[bytes, tuple[bytes, ...]]] = {
    "spamassassin": _FLAG_OR_STATUS,
    "amavis": _FLAG_OR_STATUS,
    "bogofilter": {b"x-bogosity": (b"spam", b"yes")},
    "rspamd": _FLAG_OR_STATUS | {b"x-spam": (b"yes", b"true"), b"x-rspamd-action": _RSPAMD_SPAM_ACTIONS},
}


def is_our_status(value: bytes) -> bool:
    """An X-Spam-Status of ours has SpamAssassin's shape, so only the name of its one rule tells them apart."""
    return _OUR_STATUS.search(value) is not None


def is_flagged_by(name: str, head: Head) -> bool:
    """Whether any header of this filter's calls it spam. So a sender can hide no verdict behind a forged one."""
    if any(is_spam and each.lower() == name for each, is_spam in other_verdicts(head).items()):
        return True
    marks = _SPAM_MARKS[name] | {FLAGGED_BY.lower().encode(): (name.encode(),)}
    if head.first.keys().isdisjoint(marks):
        return False
    found = [(field, value.strip().lower()) for field, value in head.every(*marks)]
    if ours := [value for field, value in found if field == b"x-spam-status" and is_our_status(value)]:
        found = [(field, value) for field, value in found if field != b"x-spam-flag" and value not in ours]
    return any(value.startswith(marks[field]) for field, value in found)


def other_verdicts(head: Head) -> dict[str, bool]:
    """Whether each filter that left a mark called the message spam. Of each header, the topmost is the latest."""
    if not (found := head.first.keys() & _MARKS):
        return {}
    marks = {name.removeprefix(b"x-"): head.value(name).lower() for name in found}
    status, is_flagged = marks.get(b"spam-status", b""), marks.get(b"spam-flag", b"").startswith(b"yes")
    said: list[tuple[str, bool]] = []
    if b"amavis" in marks.get(b"virus-scanned", b""):  # It adds a status only above its tag level.
        said.append(("amavis", is_flagged and not status))
    if status:
        if not is_our_status(status):
            said.append((_author_of(status), status.startswith(b"yes")))
    elif b"spam-flag" in marks and not said:
        said.append(("SpamAssassin", is_flagged))
    if not said and (score := re.match(_NUMBER, marks.get(b"spam_score", b""))):
        said.append(_through_exim(float(score[0]), marks.get(b"spam_report", b"")))
    if b"spam" in marks:
        said.append(("Rspamd", marks[b"spam"].startswith((b"yes", b"true"))))
    if b"spamd-result" in marks:  # This says True only of mail to be rejected.
        said.append(("Rspamd", b": true " in marks[b"spamd-result"][:40]))
    if b"rspamd-action" in marks:
        said.append(("Rspamd", marks[b"rspamd-action"] in _RSPAMD_SPAM_ACTIONS))
    if b"bogosity" in marks:
        said.append(("Bogofilter", marks[b"bogosity"].startswith((b"spam", b"yes"))))
    return {name: (name, True) in said for name, _ in said}


def _through_exim(score: float, report: bytes) -> tuple[str, bool]:
    """Exim's own headers give a score but no verdict. The report says whose score it is, and where spam starts."""
    if report.startswith(b"action: "):
        return "Rspamd", report.removeprefix(b"action: ").startswith(_RSPAMD_SPAM_ACTIONS)
    required = re.search(rb"(%b)\s+required" % _NUMBER, report)
    return "SpamAssassin", score >= (float(required[1]) if required else 5)


def _author_of(status: bytes) -> str:
    if b"tagged_above=" in status or b" tag2=" in status:
        return "amavis"
    return "Rspamd" if _RSPAMD_STATUS.fullmatch(status) else "SpamAssassin"
