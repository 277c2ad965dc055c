"""A message taken apart once, for all that looks at it."""

from spamd.mail.headers.parsing import message_head, subject_and_sender
from spamd.mail.mime import Tree
from spamd.mail.stopwatch import Stopwatch
from spamd.telemetry.faults import attempt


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
