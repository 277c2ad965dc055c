"""What was found in the latest bodies, so that a campaign, or a message asked about again at delivery, is read once.

Forked workers share the table and take no lock. A slot that two write at once fails its checksum, and is a miss.
"""

import mmap
import secrets
import struct
from collections.abc import Callable

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128

from spamd.mail.body import Body
from spamd.mail.headers.parsing import Head

SLOTS = 512
_SLOT_BYTES = 12 << 10
# A shorter body is read about as quickly as it is looked up. In a longer one, most bytes are never looked at.
SHORTEST_BYTES, LONGEST_BYTES = 1000, 4 << 20
_STAMP = struct.Struct("<16sQI")  # The body's digest, and the checksum and length of what follows.
_DESCRIBING_HEADERS = (b"content-type", b"content-transfer-encoding", b"content-disposition")
_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.Decoder(Body).decode


class Repeats:
    def __init__(self) -> None:
        self._table = mmap.mmap(-1, SLOTS * _SLOT_BYTES)
        self._seed = secrets.randbits(64)  # So that a sender cannot make spam collide with an innocent body.

    def body(self, raw: bytes, head: Head, read: Callable[[], Body]) -> Body:
        """Return what `read` gave for the same body, or else call it."""
        if not SHORTEST_BYTES <= len(raw) - head.body_start <= LONGEST_BYTES:
            return read()
        described = xxh3_64_intdigest(b"\n".join(map(head.value, _DESCRIBING_HEADERS)), self._seed)
        digest = xxh3_128(memoryview(raw)[head.body_start :], described)
        key, table = digest.digest(), self._table
        # The checksum's seed ties the content to the key.
        seed, slot = divmod(digest.intdigest() >> 64, SLOTS)
        start = slot * _SLOT_BYTES + _STAMP.size
        held, checksum, length = _STAMP.unpack_from(table, slot * _SLOT_BYTES)
        if held == key and xxh3_64_intdigest(content := table[start : start + length], seed) == checksum:
            return _decode(content)
        body = read()
        content = _encode(body)
        if len(content) <= _SLOT_BYTES - _STAMP.size:
            stamp = _STAMP.pack(key, xxh3_64_intdigest(content, seed), len(content))
            table[start - _STAMP.size : start + len(content)] = stamp + content
        return body
