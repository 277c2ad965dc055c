"""How notes reach the recorder: each worker leaves them in a queue in shared memory, with no system call or lock.

A worker holds its notes back for a moment, to make them in a batch. The recorder still takes them in the order of
their events, so a report or a delivery never comes before the scan that it is about.
"""

import asyncio
import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter
from time import monotonic_ns

import msgspec

from spamd.record.notes import Note

_QUEUE_BYTES = 32 << 20  # Several seconds of a worker's fastest. Only the pages that are written cost memory.
_HEAD = struct.Struct("qI")  # A note's moment, by the monotonic clock, and its size.
_LONGEST_HOLD_NS = 2 * 10**9  # A worker that has hung keeps the others' notes waiting no longer.
# The first three count all the bytes that have ever passed. Only _TAKEN is the recorder's to move.
_PUT, _START, _TAKEN, _HELD_SINCE = range(4)
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Note).decode


def _shared_numbers(count: int) -> "memoryview[int]":
    return memoryview(mmap.mmap(-1, count * 8)).cast("q")


class NoteQueue:
    """It starts again from the top whenever it has been emptied, so a recorder that keeps up uses little of it."""

    def __init__(self, size: int = _QUEUE_BYTES) -> None:
        self._bytes, self._cursors = mmap.mmap(-1, size), _shared_numbers(4)

    @property
    def held_since(self) -> int:
        """The moment of the oldest note that is still to be put, or 0."""
        return self._cursors[_HELD_SINCE]

    @held_since.setter
    def held_since(self, moment: int) -> None:
        self._cursors[_HELD_SINCE] = moment

    def put(self, moment: int, note: Note) -> bool:
        """False if there is no room."""
        cursors, encoded = self._cursors, _encode(note)
        if cursors[_TAKEN] == cursors[_PUT]:
            cursors[_START] = cursors[_PUT]
        start, size = cursors[_PUT] - cursors[_START], _HEAD.size + len(encoded)
        if start + size > len(self._bytes):
            return False
        self._bytes[start : start + size] = _HEAD.pack(moment, len(encoded)) + encoded
        cursors[_PUT] += size  # Last, so that a worker killed before this leaves no half note.
        return True

    def take(self) -> list[tuple[int, Note]]:
        cursors, taken = self._cursors, []
        while (put := cursors[_PUT]) != cursors[_TAKEN]:
            position, end = cursors[_TAKEN] - cursors[_START], put - cursors[_START]
            while position < end:
                moment, size = _HEAD.unpack_from(self._bytes, position)
                position += _HEAD.size + size
                taken.append((moment, _decode(self._bytes[position - size : position])))
            cursors[_TAKEN] = put
        return taken


class NoteQueues:
    def __init__(self, workers: int) -> None:
        self.each = [NoteQueue() for _ in range(workers)]
        self.wakeup = os.eventfd(0, os.EFD_NONBLOCK)  # Signalled by whoever cannot wait for the recorder's next round.
        self._done_until = _shared_numbers(1)
        self._early: list[tuple[int, Note]] = []  # The recorder has these, but notes that go before them are held.

    @contextmanager
    def emptying(self) -> Iterator[list[Note]]:
        now = monotonic_ns()
        until = max(now - _LONGEST_HOLD_NS, min(now, *(queue.held_since or now for queue in self.each)))
        taken = sorted(self._early + [dated for queue in self.each for dated in queue.take()], key=itemgetter(0))
        self._early = [dated for dated in taken if dated[0] >= until]
        yield [note for moment, note in taken if moment < until]
        self._done_until[0] = until

    async def settle(self, seconds: float) -> None:
        """Wait until all that has happened so far has been dealt with, but for no longer than this."""
        began = monotonic_ns()
        while self._done_until[0] < began and monotonic_ns() - began < seconds * 1e9:
            os.eventfd_write(self.wakeup, 1)
            await asyncio.sleep(0.003)
