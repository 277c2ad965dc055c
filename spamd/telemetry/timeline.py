"""Traffic, corrections and errors over the last hour, day and week, in a few kilobytes that forked processes share.

Scans do nothing for it: the supervisor, its only writer, notes how far the counters have risen.
"""

import mmap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spamd.telemetry import metrics

SERIES = (*metrics.VERDICTS, *metrics.MISTAKES, "store", "relay", "scan")  # The last three are errors.


class Span(NamedTuple):
    start: int  # Unix time at which the first step begins. The last step is still under way.
    step: int  # Seconds.
    counts: dict[str, list[int]]  # By series, oldest first.

    def total(self, *series: str) -> int:
        return sum(sum(self.counts[name]) for name in series)


class Ring:
    """Each slot holds the number of its step, so a stale one is known whichever way the clock jumps."""

    def __init__(self, step: int, length: int) -> None:
        self.step, self.length = step, length
        memory = mmap.mmap(-1, length * (1 + len(SERIES)) * 8)
        self._slots = np.frombuffer(memory, np.int64).reshape(length, -1)

    def add(self, now: float, rises: Sequence[int]) -> None:
        number = int(now // self.step)
        slot = self._slots[number % self.length]
        if slot[0] != number:
            slot[1:] = 0
            slot[0] = number
        slot[1:] += rises

    def read(self, now: float) -> Span:
        numbers = np.arange(1 - self.length, 1) + int(now // self.step)
        slots = self._slots[numbers % self.length]
        counts = np.where(slots[:, 0] == numbers, slots[:, 1:].T, 0)
        return Span(int(numbers[0]) * self.step, self.step, dict(zip(SERIES, counts.tolist(), strict=True)))


_rings = {"hour": Ring(60, 60), "day": Ring(3600, 24), "week": Ring(6 * 3600, 28)}
_recorded = [0] * len(SERIES)


def record(now: float) -> None:
    """Credit to this moment whatever was counted since the last call."""
    counted = metrics.messages.totals("verdict") | metrics.corrections.totals("kind") | metrics.errors.totals("cause")
    totals = [counted[series] for series in SERIES]
    rises = [total - before for total, before in zip(totals, _recorded, strict=True)]
    _recorded[:] = totals
    for ring in _rings.values():
        ring.add(now, rises)


def spans(now: float) -> dict[str, Span]:
    return {name: ring.read(now) for name, ring in _rings.items()}
