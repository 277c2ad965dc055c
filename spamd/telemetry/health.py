"""Whether any worker has just had to turn mail away, and how far a healthy node may lag."""

import mmap
import time

MOST_LAG_SECONDS = 30  # Behind the shared journal.
_SECONDS = 10

_until = memoryview(mmap.mmap(-1, 8)).cast("d")


def note_turned_away() -> None:
    _until[0] = time.monotonic() + _SECONDS


def is_turning_mail_away() -> bool:
    return time.monotonic() < _until[0]
