"""Traffic, scores, corrections and errors over the last hour, day and week, in memory that forked processes share.

Scans do nothing for it: the recorder, its only writer, notes how far the counters have risen, and saves it.
"""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from spamd.telemetry import metrics

_ERRORS = ("store", "relay", "scan", "record")
_BANDS = [f"score_band_{number}" for number in range(len(metrics.SCORE_EDGES) + 1)]
SERIES = (*metrics.VERDICTS, *metrics.MISTAKES, *_ERRORS, *_BANDS)
_FILE = "traffic.json"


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

    def amend(self, then: float, now: float, series: str, change: int) -> None:
        if now // self.step - then // self.step < self.length:
            self.add(then, [change * (each == series) for each in SERIES])

    def read(self, now: float) -> Span:
        numbers = np.arange(1 - self.length, 1) + int(now // self.step)
        slots = self._slots[numbers % self.length]
        counts = np.where(slots[:, 0] == numbers, slots[:, 1:].T, 0).clip(0)
        return Span(int(numbers[0]) * self.step, self.step, dict(zip(SERIES, counts.tolist(), strict=True)))


_rings = {"hour": Ring(60, 60), "day": Ring(3600, 24), "week": Ring(6 * 3600, 28)}
_recorded = np.frombuffer(mmap.mmap(-1, len(SERIES) * 8), np.int64)  # Shared, so that it outlives a recorder.


def record(now: float) -> bool:
    """Credit to this moment whatever was counted since the last call, and say whether there was any."""
    counted = metrics.messages.totals("verdict") | metrics.errors.totals("cause")
    counted |= zip(_BANDS, map(int, metrics.score.counts()), strict=True)
    totals = [counted.get(series, 0) for series in SERIES]
    rises = [total - before for total, before in zip(totals, _recorded.tolist(), strict=True)]
    _recorded[:] = totals
    for ring in _rings.values():
        ring.add(now, rises)
    return any(rises)


def count_mistake(kind: str, scanned: float, now: float, change: int) -> None:
    """A mistake belongs to the time of the verdict, however much later it is corrected."""
    for ring in _rings.values():
        ring.amend(scanned, now, kind, change)


def spans(now: float) -> dict[str, Span]:
    return {name: ring.read(now) for name, ring in _rings.items()}


def save(state_dir: str, now: float) -> None:
    """As often as the record is written, and like it unsynced, so that the two agree after a crash."""
    draft = Path(state_dir, f".{_FILE}.new")
    draft.write_bytes(msgspec.json.encode(spans(now)))
    draft.replace(Path(state_dir, _FILE))


def load(state_dir: str) -> None:
    """Carry on from the last run. Figures that cannot be read are not worth refusing to start for."""
    with suppress(OSError, ValueError, KeyError, OverflowError):
        for name, span in msgspec.json.decode(Path(state_dir, _FILE).read_bytes(), type=dict[str, Span]).items():
            for index in range(_rings[name].length):
                rises = [sum(span.counts.get(series, [])[index : index + 1]) for series in SERIES]
                _rings[name].add(span.start + index * span.step, rises)
