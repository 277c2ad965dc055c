"""One line per event on standard error, as key=value pairs. The service manager adds the time."""

import asyncio
import json
import os
import re
import select
import stat
import threading
import time
import traceback
from contextlib import suppress

from spamd.telemetry import metrics

_MOST_WAITING_BYTES = 256 << 10
_BATCH_SECONDS = 0.05
_UNBATCHED_PER_SECOND = 200  # A quiet daemon writes each line at once.

_is_plain = re.compile(r"[!#-~]+").fullmatch


def quoted(value: str) -> str:
    """Keep a value that someone else chose to one field of one line."""
    return value if _is_plain(value) else json.dumps(value)


class _Output:
    """Lines wait here while the daemon is busy or their reader is slow. No scan waits for either."""

    def __init__(self, descriptor: int, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.descriptor, self._loop = descriptor, loop
        self._waiting, self._lock = bytearray(), threading.Lock()
        self._dropped = self._writes = 0
        self._period_end, self._is_flush_due = 0.0, False

    def add(self, line: bytes) -> None:
        if len(self._waiting) > _MOST_WAITING_BYTES:
            self._dropped += 1
            metrics.log_dropped.add()
            return
        self._waiting += line
        if self._is_flush_due:
            return
        if (now := time.monotonic()) > self._period_end:
            self._period_end, self._writes = now + 1, 0
        self._writes += 1
        if self._writes <= _UNBATCHED_PER_SECOND or not self._loop:
            self.flush()
        else:
            self._flush_later()

    def flush(self) -> None:
        self._is_flush_due = False
        if self._lock.acquire(blocking=False):  # A thread that reads a large message may log too.
            with suppress(OSError):  # The reader is slow or gone, or the disk is full.
                self._write()
            self._lock.release()
        if self._waiting:
            self._flush_later()

    def _write(self) -> None:
        waiting = self._waiting
        while waiting:
            # Up to this size, a write keeps lines from different processes whole.
            end = waiting.rfind(b"\n", 0, select.PIPE_BUF) + 1 or select.PIPE_BUF
            del waiting[: os.write(self.descriptor, waiting[:end])]
            if self._dropped and not waiting:
                waiting += b"log_dropped lines=%d\n" % self._dropped
                self._dropped = 0

    def _flush_later(self) -> None:
        if self._loop:
            self._is_flush_due = True
            self._loop.call_soon_threadsafe(self._loop.call_later, _BATCH_SECONDS, self.flush)


_output = _Output(2)


def never_block() -> None:
    """A pipe or terminal is opened afresh where it can be, since a shell or another program may share ours."""
    with suppress(OSError):
        if not stat.S_ISREG(os.fstat(2).st_mode):
            with suppress(OSError):
                _output.descriptor = os.open("/proc/self/fd/2", os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
            os.set_blocking(_output.descriptor, False)


def batch_on(loop: asyncio.AbstractEventLoop) -> None:
    """For a new child process. Lines that were waiting are its parent's to write."""
    global _output
    _output = _Output(_output.descriptor, loop)


def flush() -> None:
    _output.flush()


def write(line: str) -> None:
    _output.add(f"{line}\n".encode())


def log(event: str, **fields: object) -> None:
    write(" ".join([event, *(f"{key}={quoted(str(value))}" for key, value in fields.items() if value is not None)]))


def log_fault(event: str, error: BaseException, **fields: object) -> None:
    """Log where a bug struck, but not the exception's text, which may quote mail."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    where = ",".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames)
    log(event, **fields, error=type(error).__name__, at=where)
