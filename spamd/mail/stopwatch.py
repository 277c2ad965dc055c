"""The CPU time that reading one message may take.

A body is read in steps that are too small to take long, whatever they hold, and this clock is read between them.
Ordinary mail takes a few thousandths of the limit.
"""

from collections.abc import Iterable, Iterator
from time import perf_counter, thread_time
from typing import TypeVar

READING_SECONDS = 0.4
_Step = TypeVar("_Step")


class Stopwatch:
    __slots__ = ("_cpu", "_wall")

    def __init__(self) -> None:
        self._wall, self._cpu = perf_counter(), thread_time()

    def is_up(self, seconds: float = READING_SECONDS) -> bool:
        # The wall clock is ten times quicker to read, and never behind.
        return perf_counter() - self._wall > seconds and thread_time() - self._cpu > seconds

    def within_time(self, steps: Iterable[_Step]) -> Iterator[_Step]:
        """When the time is up, skip to the last step, so that filler cannot hide what follows it."""
        skipped: list[_Step] = []
        for step in steps:
            if skipped or self.is_up():
                skipped = [step]
            else:
                yield step
        yield from skipped
