"""A message taken apart once, for all that looks at it."""

from spamd.mail.headers.parsing import message_head, subject_and_sender
from spamd.mail.mime import Tree
from spamd.mail.stopwatch import Stopwatch
from spamd.telemetry.faults import attempt


class Parsed:
    __slots__ = ("head", "heading", "sender", "stopwatch", "subject", "tree")

    def __init__(self, raw: bytes, subject_tag: str) -> None:
        self.stopwatch = Stopwatch()
        self.head = message_head(raw)
        # `heading` is the two again, as stored checksums cover them.
        decoded = attempt(subject_and_sender, self.head, subject_tag, otherwise=(("", ""), ("", "")))
        (self.subject, self.sender), self.heading = zip(*decoded, strict=True)
        self.tree = Tree(raw, self.head)
