"""A message taken apart once, for all that looks at it."""

import re

from spamd.mail.decoding import decode_header
from spamd.mail.headers.parsing import message_head
from spamd.mail.headers.rewriting import untagged
from spamd.mail.mime import Tree
from spamd.mail.stopwatch import Stopwatch
from spamd.mail.text.bidi import as_shown
from spamd.mail.text.charsets import as_checksummed, as_utf8, codec_for
from spamd.mail.text.folding import squeeze
from spamd.telemetry.faults import attempt

_OTHER_CHARSET = re.compile(rb"=\?(?!(?i:utf-8)\?)")
# Stored heading keys and fingerprints depend on this.
_SHOWN_CHARACTERS = 1000


class Parsed:
    """`subject` and `sender` are as they are shown, and `heading` is the two as stored checksums cover them."""

    __slots__ = ("head", "heading", "sender", "stopwatch", "subject", "tree")

    def __init__(self, raw: bytes, subject_tag: str) -> None:
        self.stopwatch = Stopwatch()
        self.head = head = message_head(raw)
        self.tree = Tree(raw, head)
        subject = untagged(head.value(b"subject"), subject_tag)
        self.subject, checksummed_subject = attempt(self._decoded, subject, "\n", otherwise=("", ""))
        self.sender, checksummed_sender = attempt(self._decoded, head.value(b"from"), "<", otherwise=("", ""))
        self.heading = checksummed_subject, checksummed_sender

    def _decoded(self, value: bytes, override_end: str) -> tuple[str, str]:
        text = decode_header(value)
        checksummed = decode_header(value, as_checksummed) if _OTHER_CHARSET.search(value) else text
        if "\ufffd" in text or "\x1b" in text:  # Raw bytes that are not UTF-8 are in the charset of the body.
            declared = next(filter(None, [part.charset for part in self.tree.parts[:10]]), b"")
            if not (codec_for(declared) or "").startswith("utf"):
                text = decode_header(value, lambda content, label: as_utf8(content, label or declared))
        line, shown = _one_line(checksummed), as_shown(text, override_end)
        return line if shown == checksummed else _one_line(shown), line


def _one_line(text: str) -> str:
    # Control characters could drive the terminal of whoever lists the subject.
    return (" ".join(text.split()) if text.isprintable() else squeeze(text))[:_SHOWN_CHARACTERS]
