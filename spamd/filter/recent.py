"""The latest verdicts and their messages, in a ring of shared memory for each worker. Nothing reaches the disk."""

import mmap
import secrets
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
_RECORD = struct.Struct("qII")  # The previous record's position, the summary's size and the content's.
_CLAIMED, _NEWEST = 0, 1
_NONE = -1


class Summary(msgspec.Struct, array_like=True, gc=False):
    time: float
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
    id: str = ""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Summary).decode


class _Ring:
    """Positions only rise. A reader checks afterwards that the writer has not lapped what it copied."""

    def __init__(self, name: str) -> None:
        self._name, self._bytes = name, mmap.mmap(-1, _RING_BYTES)
        self._cursors = memoryview(mmap.mmap(-1, 16)).cast("q")
        self._cursors[_NEWEST] = _NONE

    def touch(self) -> None:
        """Take the page faults now, and not during scans."""
        self._bytes[:: mmap.PAGESIZE] = self._bytes[:: mmap.PAGESIZE]

    def write(self, summary: bytes, content: bytes) -> None:
        cursors, position = self._cursors, self._cursors[_CLAIMED]
        head = _RECORD.pack(cursors[_NEWEST], len(summary), len(content)) + summary
        start, size = position % _RING_BYTES, len(head) + len(content)
        if start + size > _RING_BYTES:
            start, position = 0, position + _RING_BYTES - start
        cursors[_CLAIMED] = position + size
        middle = start + len(head)
        self._bytes[start:middle] = head
        self._bytes[middle : start + size] = content
        cursors[_NEWEST] = position

    def summaries(self) -> Iterator[Summary]:
        return (summary for summary, _, _ in self._records())

    def find(self, wanted: str) -> tuple[Summary, bytes] | None:
        for summary, position, span in self._records() if wanted.startswith(self._name) else ():
            if summary.id == wanted:
                content = self._bytes[span]
                return (summary, content) if self._is_intact(position) else None
        return None

    def _records(self) -> Iterator[tuple[Summary, int, slice]]:
        position = self._cursors[_NEWEST]
        for _ in range(_MOST_LISTED):
            if position == _NONE:
                return
            previous, summary_size, content_size = _RECORD.unpack_from(self._bytes, position % _RING_BYTES)
            start = position % _RING_BYTES + _RECORD.size
            middle = start + summary_size
            encoded = self._bytes[start:middle]
            if not self._is_intact(position):
                return
            summary = _decode(encoded)
            summary.id = f"{self._name}{position}"
            yield summary, position, slice(middle, middle + content_size)
            position = previous

    def _is_intact(self, position: int) -> bool:
        return self._cursors[_CLAIMED] - position <= _RING_BYTES


class Recent:
    def __init__(self, workers: int) -> None:
        run = secrets.token_hex(4)  # A console left open across a restart must not teach some other message.
        self._rings = [_Ring(f"{worker}-{run}-") for worker in range(workers)]
        self._own = self._rings[0]

    def claim(self, worker: int) -> None:
        self._own = self._rings[worker]
        self._own.touch()

    def add(self, message: Message, envelope: Envelope, verdict: Verdict) -> None:
        is_whole, reading = len(message.raw) <= LARGEST_KEPT, message.reading
        summary = Summary(
            time.time(),
            envelope.interface,
            envelope.queue_id[:100],
            (envelope.user or "")[:320],
            [recipient[:320] for recipient in envelope.recipients[:5]] if envelope.recipients else [],
            reading.sender,
            reading.subject,
            verdict.label,
            verdict.score,
            verdict.rule,
            is_whole,
        )
        try:
            encoded = _encode(summary)
        except UnicodeEncodeError:  # An envelope that is not UTF-8.
            encoded = _encode(msgspec.structs.replace(summary, queue_id="", user="", recipients=[]))
        self._own.write(encoded, message.raw if is_whole else _encode(message.rough_sample()))

    def search(self, text: str, limit: int) -> list[Summary]:
        """Newest first; each word of `text` must appear somewhere in the summary."""
        words = text.casefold().split()

        def matches(row: Summary) -> bool:
            known = " ".join([row.subject, row.sender, row.user, *row.recipients, row.queue_id, row.verdict]).casefold()
            return all(word in known for word in words)

        everything = merge(*(ring.summaries() for ring in self._rings), key=lambda row: -row.time)
        return list(islice(filter(matches, everything), limit))

    def find(self, wanted: str) -> tuple[Summary, bytes | Sample] | None:
        for ring in self._rings:
            if found := ring.find(wanted):
                summary, content = found
                return summary, content if summary.is_whole else msgspec.msgpack.decode(content, type=Sample)
        return None
