"""The senders' names in the site's good mail, and the addresses that each came from, as a counting Bloom filter."""

import hashlib
import struct
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from spamd.mail.headers.addresses import split_name
from spamd.mail.text.folding import fold
from spamd.store.lesson import SHOWN_CHARACTERS

SLOTS = 1 << 21
_PROBES = struct.Struct("<3I")


def name_words(sender: str) -> list[bytes]:
    """The words of the display name in a From header, as the reader folds them."""
    words = fold(split_name(sender[:SHOWN_CHARACTERS])[0], SHOWN_CHARACTERS).replace(b",", b" ").split()
    return sorted(filter(None, (word.strip(b"\"'().") for word in words)))


@lru_cache(maxsize=1024)
def name_slots(sender: str) -> tuple[int, ...]:
    """Those of the name, and then as many of the name with its address."""
    if not (name := b" ".join(name_words(sender))):
        return ()
    address = split_name(sender)[1].lower().encode(errors="replace")
    digests = (hashlib.blake2s(text, digest_size=_PROBES.size).digest() for text in (name, name + b"<" + address))
    return tuple(number % SLOTS for digest in digests for number in _PROBES.unpack(digest))


class KnownNames:
    def __init__(self, counts: NDArray[np.uint16]) -> None:
        self._counts, self._cells = counts, counts.data

    def add(self, sender: str, lessons: int) -> None:
        for slot in name_slots(sender):
            self._cells[slot] = (self._cells[slot] + lessons) % (1 << 16)

    def replace_all(self, senders: Iterable[str]) -> None:
        aside = KnownNames(np.zeros_like(self._counts))
        for sender, lessons in Counter(senders).items():
            aside.add(sender, lessons)
        np.copyto(self._counts, aside._counts, where=self._counts != aside._counts)

    def is_borrowed(self, sender: str) -> bool:
        """Whether good mail has come under this sender's name, but never from this address."""
        seen = [self._cells[slot] for slot in name_slots(sender[:SHOWN_CHARACTERS])]
        half = len(seen) // 2
        return all(seen[:half]) and not all(seen[half:])
