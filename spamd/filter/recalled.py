"""A message as the record remembers it: no body, but all that is needed to score it again and to teach it."""

import numpy as np
from msgspec.structs import replace

from spamd.filter.judge import Message
from spamd.mail.identity import Identity
from spamd.mail.parsed import Parsed
from spamd.mail.reading import Reading
from spamd.record.notes import Entry
from spamd.store.lesson import Sample
from spamd.tokens.tokenizer import HASH_BITS, Tokenizer, Tokens, unpack


def _as_tokenized(packed: bytes) -> Tokens:
    """Put each hash's field back above it, where a sketch looks for it."""
    values, bounds, traits = unpack(packed)
    fields = np.arange(len(bounds) - 1, dtype=np.uint32).repeat(np.diff(bounds))
    return Tokens((values % (1 << HASH_BITS) | fields << HASH_BITS).astype(np.uint32), bounds, traits)


class Recalled(Message):
    def __init__(self, entry: Entry) -> None:
        kept = self._kept = entry.sample
        self.raw, self.parsed, self.tokenizer = b"", Parsed(b"", ""), Tokenizer(kept.key)
        links = b"\n".join(b"//" + host for host in entry.hosts)
        self.reading = Reading(entry.subject, entry.sender, links=links, origin=entry.origin)
        self.tokens = _as_tokenized(kept.tokens)
        self._identity = Identity(kept.identity, kept.fingerprint)

    def sample(self, *, personal: bool = True) -> Sample:
        return replace(self._kept, sketch=self.sketch if personal else b"")
