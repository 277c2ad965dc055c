"""How notes reach the recorder: each worker leaves them in a tray of shared memory, with no system call or lock."""

import asyncio
import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from spamd.record.notes import Note

_TRAY_BYTES = 32 << 20  # Several seconds of a worker's fastest. Only the pages that are written cost memory.
_LENGTH_BYTES = 4
# Each cursor counts all the bytes that have ever passed. The worker moves the first two, and the recorder the rest.
_PUT, _START, _TAKEN, _DONE = range(4)
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Note).decode


class Tray:
    """It starts again from the top whenever it has been emptied, so a recorder that keeps up uses little of it."""

    def __init__(self, size: int = _TRAY_BYTES) -> None:
        self._bytes = mmap.mmap(-1, size)
        self.cursors = memoryview(mmap.mmap(-1, 4 * 8)).cast("q")

    def put(self, note: Note) -> bool:
        """False if there is no room."""
        cursors, encoded = self.cursors, _encode(note)
        if cursors[_TAKEN] == cursors[_PUT]:
            cursors[_START] = cursors[_PUT]
        start, size = cursors[_PUT] - cursors[_START], _LENGTH_BYTES + len(encoded)
        if start + size > len(self._bytes):
            return False
        self._bytes[start : start + size] = len(encoded).to_bytes(_LENGTH_BYTES) + encoded
        cursors[_PUT] += size  # Last, so that a worker killed before this leaves no half note.
        return True

    def take(self) -> list[bytes]:
        cursors, taken = self.cursors, []
        while (put := cursors[_PUT]) != cursors[_TAKEN]:
            position, end = cursors[_TAKEN] - cursors[_START], put - cursors[_START]
            while position < end:
                start = position + _LENGTH_BYTES
                position = start + int.from_bytes(self._bytes[position:start])
                taken.append(self._bytes[start:position])
            cursors[_TAKEN] = put
        return taken


class Trays:
    def __init__(self, workers: int) -> None:
        self.each = [Tray() for _ in range(workers)]
        self.bell = os.eventfd(0, os.EFD_NONBLOCK)  # Rung by whoever cannot wait for the recorder's next round.

    @contextmanager
    def emptying(self) -> Iterator[list[Note]]:
        yield [_decode(encoded) for tray in self.each for encoded in tray.take()]
        for tray in self.each:
            tray.cursors[_DONE] = tray.cursors[_TAKEN]

    async def settle(self, seconds: float) -> None:
        """Wait until every note left so far has been dealt with, but for no longer than this."""
        wanted, deadline = [(tray.cursors, tray.cursors[_PUT]) for tray in self.each], time.monotonic() + seconds
        while any(cursors[_DONE] < put for cursors, put in wanted) and time.monotonic() < deadline:
            os.eventfd_write(self.bell, 1)
            await asyncio.sleep(0.003)
