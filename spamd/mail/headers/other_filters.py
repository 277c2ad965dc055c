"""What other spam filters made of a message, going by the headers that they left on it."""

import re

from spamd.mail.headers.parsing import Head

FILTERS = ("SpamAssassin", "Rspamd", "Bogofilter", "amavis")
_MARKS = frozenset(
    {b"x-spam", b"x-spam-status", b"x-spam-flag", b"x-spamd-result", b"x-rspamd-action", b"x-bogosity"}
    | {b"x-virus-scanned"}
)
_OUR_STATUS = re.compile(
    rb"\stests=(?:LOOKS_\w+|REPORTED_\w+|NOT_READY|UNSCANNED|ALLOWED|DENIED|REPLY|CORRESPONDENT|GTUBE|OFF_FOR_SOME)"
    rb"\s+autolearn=no(?:\s+version=|\s*$)",  # Exim's ACL writes no version.
    re.I,
)
_RSPAMD_STATUS = re.compile(rb"(?:yes|no), score=\S+")
_RSPAMD_SPAM_ACTIONS = (b"add header", b"add_header", b"rewrite subject", b"rewrite_subject", b"reject", b"quarantine")


def is_our_status(value: bytes) -> bool:
    """An X-Spam-Status of ours has SpamAssassin's shape, so only the name of its one rule tells them apart."""
    return _OUR_STATUS.search(value) is not None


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
    if b"spam" in marks:
        said.append(("Rspamd", marks[b"spam"].startswith((b"yes", b"true"))))
    if b"spamd-result" in marks:  # This says True only of mail to be rejected.
        said.append(("Rspamd", b": true " in marks[b"spamd-result"][:40]))
    if b"rspamd-action" in marks:
        said.append(("Rspamd", marks[b"rspamd-action"] in _RSPAMD_SPAM_ACTIONS))
    if b"bogosity" in marks:
        said.append(("Bogofilter", marks[b"bogosity"].startswith((b"spam", b"yes"))))
    return {name: (name, True) in said for name, _ in said}


def _author_of(status: bytes) -> str:
    if b"tagged_above=" in status or b" tag2=" in status:
        return "amavis"
    return "Rspamd" if _RSPAMD_STATUS.fullmatch(status) else "SpamAssassin"
