"""Tell mail from what is not, so that no lesson is made of noise."""

import re

from spamd.errors import BadInput
from spamd.mail.headers.parsing import BLANK_LINE, BOM

# Begins each of `spamd summary`'s messages. No sender can imitate that, since delivery puts its own headers first.
SUMMARY_MARK = b"X-Spamd-Summary:"
_THROUGH_DOVECOT = "Have Dovecot read it, with `spamd sweep` (no ROOT) or `spamd learn LABEL imaps://USER@HOST/FOLDER`"
_THROUGH_LEARN = "Give the file to `spamd learn`, which reads that"
ENCRYPTED = f"encrypted by Dovecot. {_THROUGH_DOVECOT}"
_FORMATS = {
    rb"CRYPTED\x03\x07": ENCRYPTED,
    rb"[12] M[0-9a-f]+ C[0-9a-f]+\s": f"a file of Dovecot's mdbox or sdbox format. {_THROUGH_DOVECOT}",
    rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|Dovecot-LZ4": f"compressed. {_THROUGH_LEARN}",
    rb"\xff\xfe|\xfe\xff": f"text in UTF-16. {_THROUGH_LEARN}",
    rb"\d{1,10} *\r?\n[!-9;-~]+:": f"an .emlx file of Apple Mail. {_THROUGH_LEARN}",
    rb"!BDN": "an Outlook .pst file. Turn it into mboxes with readpst",
    rb"\xd0\xcf\x11\xe0": "an Outlook .msg or other Office file. Save the message as .eml, or use msgconvert",
    rb"PK\x03\x04|(?s:.{257})ustar {0,2}\0": "a zip or tar archive. Unpack it first",
}
_FORMAT = re.compile(b"|".join(b"(%b)" % pattern for pattern in _FORMATS))
_LEAD_IN = re.compile(rb"(?:%b)?\s*+" % BOM)
_MAIL_HEADER = re.compile(
    rb"\n(?:from|to|cc|subject|date|message-id|received|return-path|delivered-to|mime-version|content-type)[ \t]*+:",
    re.I,
)
_SEARCHED_BYTES = 1 << 16  # Headers that run on past this are mail enough.
_ONLY_HEADERS = re.compile(rb"(?>(?:[!-9;-~]++:|[ \t])[^\n]*+\n){2,}+[^\n]*+")


def other_format(start: bytes) -> str | None:
    """Name what these bytes begin, and the way round it, if it is a known form of something else than a message."""
    found = _FORMAT.match(start)
    return list(_FORMATS.values())[found.lastindex - 1] if found and found.lastindex else None


def why_not_mail(raw: bytes) -> str | None:
    """Mail has a familiar header before its first blank line. The cause fits after "It is"."""
    if cause := other_format(raw):
        return cause
    if raw.startswith(SUMMARY_MARK):
        return "a summary that spamd wrote, which quotes spam"
    lead_in = _LEAD_IN.match(raw)
    start = lead_in.end() if lead_in else 0
    if start == len(raw):
        return "empty"
    blank = BLANK_LINE.search(raw, start, start + _SEARCHED_BYTES)
    head = raw[start : blank.start() if blank else start + _SEARCHED_BYTES]
    if _MAIL_HEADER.search(b"\n" + head) or (len(head) == _SEARCHED_BYTES and _ONLY_HEADERS.fullmatch(head)):
        return None
    return "not mail: it does not begin with headers such as From or Subject. Give a message's whole source"


def require_mail(raw: bytes, name: str = "The message") -> None:
    if cause := why_not_mail(raw):
        raise BadInput(f"{name} is {cause}. Nothing was taught.")
