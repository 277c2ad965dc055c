"""What the journal holds. A lesson never changes: it is only added or removed."""

import hashlib
from array import array
from collections.abc import Iterable
from typing import Literal

import msgspec

Label = Literal["ham", "spam"]
SITE = ""  # The user of the administrator's lessons.

FORMAT = 1  # Of the journal, backups and the token hashes in them.
LABELS: tuple[Label, Label] = ("ham", "spam")
STAMP_MODULUS = 1 << 62


class Sample(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """All that is kept of a message."""

    key: bytes  # The tokens mean nothing to a store with another key.
    identity: bytes
    fingerprint: int
    heading: int
    sketch: bytes
    tokens: bytes


class Lesson(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: int  # When it was taught, in microseconds. Never reused, even after a restore.
    identity: bytes
    teacher: str  # The user, or SITE.
    source: str
    label: int
    fingerprint: int
    heading: int
    sketch: bytes  # Empty for the site's lessons.
    weight: int  # Its own, before any top-up.
    disputed: int  # 1 if a ready model firmly gave the other label.
    top_ups: bytes  # Numbers, in pairs: a rehearsed lesson's id and the weight added to it.
    evicts: bytes  # Numbers: the ids of lessons that made room for this one.
    tokens_crc: int

    def stamp(self) -> int:
        """A journal's stamp is the sum of its lessons', so equal stamps mean equal journals."""
        return int.from_bytes(hashlib.blake2s(msgspec.msgpack.encode(self), digest_size=8).digest()) % STAMP_MODULUS


Record = tuple[Lesson, bytes]  # With its packed tokens.


def pack_numbers(numbers: Iterable[int]) -> bytes:
    return array("q", numbers).tobytes()


def unpack_numbers(packed: bytes) -> list[int]:
    return array("q", packed).tolist()
