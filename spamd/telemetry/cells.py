"""Metric values in memory that forked processes share.

Each process writes only its own row, so no lock is needed. A restarted worker takes over its
predecessor's row, so totals never fall. A series is the sum of its column.
"""

import mmap
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

ROWS = 72
COLUMNS = 512

_table = memoryview(mmap.mmap(-1, ROWS * COLUMNS * 8)).cast("d")
_row = _table[:COLUMNS]
registry: list["Metric"] = []


def claim_row(index: int) -> None:
    """Make this process the only writer of a row. The supervisor keeps row 0."""
    global _row
    _row = _table[index * COLUMNS : (index + 1) * COLUMNS]


def _total(column: int) -> float:
    return sum(_table[column::COLUMNS])


class Metric:
    """Every label value is declared here, so each series exists at zero and none is unbounded."""

    def __init__(self, name: str, meaning: str, labels: dict[str, Sequence[str]], width: int = 1) -> None:
        self.name, self.meaning, self.labels = name, meaning, tuple(labels)
        start = registry[-1].end if registry else 0
        self.columns = {values: start + i * width for i, values in enumerate(product(*labels.values()))}
        self.end: int = start + len(self.columns) * width
        assert self.end <= COLUMNS, "raise COLUMNS"
        registry.append(self)

    def value(self, *labels: str) -> float:
        return _total(self.columns[labels])


class Counter(Metric):
    def __init__(self, name: str, meaning: str, **labels: Sequence[str]) -> None:
        super().__init__(name, meaning, labels)

    def add(self, *labels: str, amount: float = 1) -> None:
        _row[self.columns[labels]] += amount

    def totals(self, label: str) -> dict[str, int]:
        """The count for each value of one label, summed over the other labels."""
        position, totals = self.labels.index(label), defaultdict[str, int](int)
        for values, column in self.columns.items():
            totals[values[position]] += int(_total(column))
        return dict(totals)


class Gauge(Metric):
    """Summed over processes like the rest, so a site-wide figure must have one writer."""

    def __init__(self, name: str, meaning: str, **labels: Sequence[str]) -> None:
        super().__init__(name, meaning, labels)

    def set(self, value: float, *labels: str) -> None:
        _row[self.columns[labels]] = value

    def set_for_all(self, value: int, *labels: str) -> None:
        """For a figure that seldom changes, which any process may then write."""
        _row[self.columns[labels]] += value - self.value(*labels)


class Histogram(Metric):
    """One column for each upper bound, one for the rest, and one for the sum."""

    def __init__(self, name: str, meaning: str, bounds: Sequence[float]) -> None:
        super().__init__(name, meaning, {}, width=len(bounds) + 2)
        self.bounds, self._start = tuple(bounds), self.columns[()]

    def observe(self, value: float) -> None:
        _row[self._start + bisect_left(self.bounds, value)] += 1
        _row[self.end - 1] += value

    def counts(self) -> list[float]:
        return [_total(column) for column in range(self._start, self.end - 1)]

    def sum(self) -> float:
        return _total(self.end - 1)
