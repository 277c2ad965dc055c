"""A message taken apart once, for all that looks at it."""

import re

from spamd.mail.decoding import decode_header
from spamd.mail.headers.parsing import Head, message_head
from spamd.mail.headers.rewriting import untagged
from spamd.mail.mime import Tree
from spamd.mail.stopwatch import Stopwatch
from spamd.mail.text.bidi import as_shown
from spamd.mail.text.charsets import as_checksummed
from spamd.mail.text.folding import squeeze
from spamd.telemetry.faults import attempt

_OTHER_CHARSET = re.compile(rb"=\?(?!(?i:utf-8)\?)")
# Stored heading keys and fingerprints depend on this.
_SHOWN_CHARACTERS = 1000


class Parsed:
    __slots__ = ("_raw", "_tree", "head", "heading", "sender", "stopwatch", "subject")

    def __init__(self, raw: bytes, subject_tag: str) -> None:
        self.stopwatch = Stopwatch()
        self.head = message_head(raw)
        # `heading` is the two again, as stored checksums cover them.
        decoded = attempt(subject_and_sender, self.head, subject_tag, otherwise=(("", ""), ("", "")))
        (self.subject, self.sender), self.heading = zip(*decoded, strict=True)
        self._raw = raw
        self._tree: Tree | None = None

    @property
    def tree(self) -> Tree:
        """A body that was read before may not need it."""
        self._tree = self._tree or Tree(self._raw, self.head)
        return self._tree


def subject_and_sender(head: Head, subject_tag: str) -> tuple[tuple[str, str], tuple[str, str]]:
    """Decode the first Subject, without our tag, and the first From. Each is as shown, and as checksums cover it."""
    return _decoded(untagged(head.value(b"subject"), subject_tag), "\n"), _decoded(head.value(b"from"), "<")


def _decoded(value: bytes, override_end: str) -> tuple[str, str]:
    text = decode_header(value)
    checksummed = decode_header(value, as_checksummed) if _OTHER_CHARSET.search(value) else text
    line = _one_line(checksummed)
    shown = as_shown(text, override_end)
    return line if shown == checksummed else _one_line(shown), line


def _one_line(text: str) -> str:
    # Control characters could drive the terminal of whoever lists the subject.
    return (" ".join(text.split()) if text.isprintable() else squeeze(text))[:_SHOWN_CHARACTERS]
