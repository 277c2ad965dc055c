"""The latest verdicts and their messages, in a ring of shared memory for each worker. Nothing reaches the disk."""

import mmap
import struct
import time
from collections.abc import Iterator
from heapq import merge
from itertools import islice

import msgspec

from spamd.filter.judge import Message
from spamd.filter.verdict import Envelope, Verdict
from spamd.store.lesson import Sample

_RING_BYTES = 8 << 20
LARGEST_KEPT = _RING_BYTES // 8  # Of a larger message only the tokens are kept, which is enough to teach it.
_MOST_LISTED = 5000  # For each worker; bounds the time that a search takes.
_CURSORS = struct.Struct("qq")  # Bytes ever claimed, and the position of the newest whole record.
_RECORD = struct.Struct("qII")  # The previous record's position, the summary's size and the content's.
_NONE = -1


class Summary(msgspec.Struct, array_like=True, gc=False):
    time: float
    id: str
    interface: str
    queue_id: str
    user: str
    recipients: list[str]
    sender: str
    subject: str
    verdict: str
    score: float
    rule: str
    is_whole: bool


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Summary).decode


class Recent:
    """Positions only rise. A reader checks afterwards that the writer has not lapped what it copied."""

    def __init__(self, workers: int) -> None:
        self._rings = [mmap.mmap(-1, _RING_BYTES + _CURSORS.size) for _ in range(workers)]
        for ring in self._rings:
            _CURSORS.pack_into(ring, _RING_BYTES, 0, _NONE)
        self.worker = 0

    def add(self, message: Message, envelope: Envelope, verdict: Verdict) -> None:
        is_whole = len(message.raw) <= LARGEST_KEPT
        content = message.raw if is_whole else _encode(message.rough_sample())
        reading, ring = message.reading, self._rings[self.worker]
        position, previous = _CURSORS.unpack_from(ring, _RING_BYTES)
        try:
            summary = _encode(
                (
                    time.time(),
                    "",
                    envelope.interface,
                    envelope.queue_id[:100],
                    (envelope.user or "")[:320],
                    [recipient[:320] for recipient in envelope.recipients[:5]],
                    reading.sender,
                    reading.subject,
                    verdict.label,
                    verdict.score,
                    verdict.rule,
                    is_whole,
                )
            )
        except UnicodeEncodeError:  # An envelope that is not UTF-8.
            return self.add(message, Envelope(envelope.interface), verdict)
        head = _RECORD.pack(previous, len(summary), len(content)) + summary
        size = len(head) + len(content)
        if position % _RING_BYTES + size > _RING_BYTES:
            position += -position % _RING_BYTES
        _CURSORS.pack_into(ring, _RING_BYTES, position + size, previous)
        ring.seek(position % _RING_BYTES)
        ring.write(head)
        ring.write(content)
        _CURSORS.pack_into(ring, _RING_BYTES, position + size, position)
        return None

    def search(self, text: str, limit: int) -> list[Summary]:
        """Newest first; each word of `text` must appear somewhere in the summary."""
        words = text.casefold().split()

        def matches(row: Summary) -> bool:
            known = " ".join([row.subject, row.sender, row.user, *row.recipients, row.queue_id, row.verdict]).casefold()
            return all(word in known for word in words)

        everything = merge(*map(self._summaries, range(len(self._rings))), key=lambda row: -row.time)
        return list(islice(filter(matches, everything), limit))

    def content(self, wanted: str) -> bytes | Sample | None:
        for worker, ring in enumerate(self._rings):
            if wanted.startswith(f"{worker}-"):
                for position, summary, start, size in self._records(ring):
                    if wanted == f"{worker}-{position}":
                        content = ring[start : start + size]
                        if not self._is_intact(ring, position):
                            return None
                        return content if _decode(summary).is_whole else msgspec.msgpack.decode(content, type=Sample)
        return None

    def _summaries(self, worker: int) -> Iterator[Summary]:
        for position, encoded, _, _ in self._records(self._rings[worker]):
            summary = _decode(encoded)
            summary.id = f"{worker}-{position}"
            yield summary

    def _records(self, ring: mmap.mmap) -> Iterator[tuple[int, bytes, int, int]]:
        position = _CURSORS.unpack_from(ring, _RING_BYTES)[1]
        for _ in range(_MOST_LISTED):
            if position == _NONE:
                return
            previous, summary_size, content_size = _RECORD.unpack_from(ring, position % _RING_BYTES)
            start = position % _RING_BYTES + _RECORD.size
            summary = ring[start : start + summary_size]
            if not self._is_intact(ring, position):
                return
            yield position, summary, start + summary_size, content_size
            position = previous

    @staticmethod
    def _is_intact(ring: mmap.mmap, position: int) -> bool:
        claimed: int = _CURSORS.unpack_from(ring, _RING_BYTES)[0]
        return claimed - position <= _RING_BYTES
