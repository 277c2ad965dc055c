"""A message as the record or a lesson remembers it: no body, but enough to score it again and to teach it."""

import numpy as np
from msgspec.structs import replace

from spamd.filter.judge import Judge, Message
from spamd.mail.identity import Identity
from spamd.mail.parsed import Parsed
from spamd.mail.reading import Reading
from spamd.record.notes import Entry
from spamd.store.lesson import Sample
from spamd.tokens.tokenizer import HASH_BITS, Tokens, unpack

_NOTHING = Parsed(b"", "")


def _as_tokenized(kept: Sample) -> Tokens:
    """Put each hash's field back above it, where a sketch looks for it."""
    values, bounds, _ = unpack(kept.tokens)
    fields = np.arange(len(bounds) - 1, dtype=np.uint32).repeat(np.diff(bounds))
    return Tokens((values % (1 << HASH_BITS) | fields << HASH_BITS).astype(np.uint32), bounds, kept.sender_traits)


class Recalled(Message):
    def __init__(self, kept: Sample, sender: str, subject: str, judge: Judge) -> None:
        self._kept, self.raw, self.parsed = kept, b"", _NOTHING
        self.reading, self.tokens = Reading(subject, sender, heading=kept.heading), _as_tokenized(kept)
        self._identity, self._sketch = Identity(kept.identity, kept.fingerprint), kept.sketch
        judge.score(self)

    @classmethod
    def of(cls, entry: Entry, judge: Judge) -> "Recalled":
        message = cls(entry.sample, entry.sender, entry.subject, judge)
        links = b"\n".join(b"//" + h for h in entry.hosts)
        message.reading = replace(
            message.reading, links=links, origin=entry.origin, gtube=entry.decision.rule == "GTUBE"
        )
        return message

    def sample(self, *, with_sketch: bool = True) -> Sample:
        return replace(self._kept, sketch=self.sketch if with_sketch else b"")
