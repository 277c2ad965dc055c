"""The CPU time that reading one message may take.

What a parser finds costly cannot be foreseen, so all work on a body is done in steps too small to take long, whatever
they hold, and this clock is read between them. Ordinary mail takes a few hundredths of the first limit.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter, thread_time

# Seconds into the reading, after which...
STYLE_RULES = 0.15  # no more rules of a style sheet are applied,
CAREFUL = 0.2  # HTML is only skimmed,
LAST = 0.33  # only the end of the last part is read,
FINAL = 0.38  # and even a PDF that is the last part is put down.


class OutOfTime(BaseException):
    """Not an Exception, which a library might take for damage and read on."""


class Stopwatch:
    __slots__ = ("_cpu", "_wall")

    def __init__(self) -> None:
        self._wall, self._cpu = perf_counter(), thread_time()

    def is_past(self, seconds: float) -> bool:
        # The wall clock is ten times quicker to read, and never behind.
        return perf_counter() - self._wall > seconds and thread_time() - self._cpu > seconds

    def left_of(self, seconds: float) -> float:
        return seconds - (thread_time() - self._cpu)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """For work that the message is not to blame for."""
        began = thread_time()
        yield
        self._cpu += thread_time() - began

    def check(self) -> None:
        if self.is_past(CAREFUL):
            raise OutOfTime
