"""A message's Subject and From, decoded for people to read."""

import re

from fast_mail_parser import parse_email_tree

from spamd.mail.headers import untagged

# Stored heading keys and fingerprints depend on these two.
_ENCODED_BYTES = 16384
_SHOWN_CHARACTERS = 1000

_SUBJECT = re.compile(rb"\nsubject[ \t]*:(.*)", re.I)
_FROM = re.compile(rb"\nfrom[ \t]*:(.*)", re.I)


def subject_and_sender(head: bytes, subject_tag: str) -> tuple[str, str]:
    """Decode the first Subject, without our tag, and the first From. `head` comes from `split_original`."""
    subject, sender = _SUBJECT.search(head), _FROM.search(head)
    return _decoded(untagged(subject[1], subject_tag)) if subject else "", _decoded(sender[1]) if sender else ""


def _decoded(value: bytes) -> str:
    value = value.strip()[:_ENCODED_BYTES]
    if b"=?" in value:
        text = parse_email_tree(b"X: " + value + b"\n\n", mode="metadata").headers["X"][0]
    else:
        text = value.decode(errors="replace")
    return " ".join(text.split())[:_SHOWN_CHARACTERS]
