"""All that a scan reads, in memory that the learner writes and forked workers share. Reading takes no lock."""

import hashlib
import mmap
import struct
import zlib
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from spamd.bayes.classifier import TOTALS_SHAPE, Classifier
from spamd.learning import known_names
from spamd.learning.listing_index import ListingIndex
from spamd.mail.headers.addresses import last_address
from spamd.store.lesson import Lesson
from spamd.store.sqlite import KEY_BYTES
from spamd.tokens.sketch import SKETCH

SLOT_BITS = 22
_MOST_LESSONS = 1_000_000  # Twice the largest cap. Pages that are never written cost no memory.
_BUCKETS = 1 << 19
_ROW = np.dtype([("id", "<i8"), ("fingerprint", "<i8"), ("label", "<i8"), ("author", "<i8")])


def shared_array(shape: int | tuple[int, int], dtype: DTypeLike) -> NDArray[Any]:
    return np.ndarray(shape, dtype, mmap.mmap(-1, int(np.prod(shape)) * np.dtype(dtype).itemsize))


@lru_cache(maxsize=1024)
def owner_code(user: str) -> int:
    return int.from_bytes(hashlib.blake2s(user.encode(errors="replace"), digest_size=8).digest()) >> 1 or 1


class _Column:
    """A non-zero number for each row in use. A count by bucket answers most searches without a scan."""

    def __init__(self) -> None:
        self.values = shared_array(_MOST_LESSONS, np.int64)
        self._cells = self.values.data
        self._buckets = shared_array(_BUCKETS, np.int32).data

    def set(self, row: int, value: int) -> None:
        if old := self._cells[row]:
            self._buckets[old % _BUCKETS] -= 1
        self._cells[row] = value
        if value:
            self._buckets[value % _BUCKETS] += 1

    def may_hold(self, value: int) -> bool:
        return self._buckets[value % _BUCKETS] != 0

    def recount(self, rows: int) -> None:
        values = self.values[:rows]
        counts = np.bincount(values[values != 0] % _BUCKETS, minlength=_BUCKETS)
        np.copyto(buckets := np.asarray(self._buckets), counts, where=buckets != counts)


class LessonIndex:
    """A row for each active lesson that is no observation, to find reported messages and each user's personal layer."""

    def __init__(self) -> None:
        self.rows = shared_array(_MOST_LESSONS, _ROW)
        self.sketches = shared_array(_MOST_LESSONS, SKETCH)
        self._row_bytes, self._sketch_bytes = self.rows.view(np.uint8).data, self.sketches.view(np.uint8).data
        self._headings, self._owners = _Column(), _Column()
        self._extent = shared_array(1, np.int64).data

    def put(self, row: int, lesson: Lesson, owner: int) -> None:
        numbers = lesson.id, lesson.fingerprint, lesson.label, zlib.crc32(last_address(lesson.sender).encode())
        struct.pack_into("<qqqq", self._row_bytes, row * _ROW.itemsize, *numbers)
        if lesson.sketch:
            self._sketch_bytes[row * SKETCH.itemsize : (row + 1) * SKETCH.itemsize] = lesson.sketch
        # Readers find a row through these, so they come last.
        self._owners.set(row, owner)
        self._headings.set(row, lesson.heading + 1 if lesson.fingerprint else 0)
        if row >= self._extent[0]:
            self._extent[0] = row + 1

    def drop(self, row: int) -> None:
        self._headings.set(row, 0)
        self._owners.set(row, 0)

    def retain(self, wanted: set[int]) -> tuple[dict[int, int], list[int]]:
        """Take over from an earlier writer. Return the rows that it gave to wanted ids, and free all the others."""
        if not (extent := self._extent[0]):  # Even reading a page makes it cost memory.
            return {}, []
        used = self._owners.values[:extent].nonzero()[0]
        kept = {i: row for i, row in zip(self.rows["id"][used].tolist(), used.tolist(), strict=True) if i in wanted}
        free = sorted(set(range(extent)) - set(kept.values()), reverse=True)
        for column in (self._headings, self._owners):
            column.values[free] = 0
            column.recount(extent)  # The writer may have been killed halfway through a row.
        return kept, free

    def with_heading(self, heading: int) -> NDArray[np.intp] | None:
        return self._find(self._headings, heading + 1)

    def of_owner(self, owner: int) -> NDArray[np.intp] | None:
        return self._find(self._owners, owner)

    def reported_label(self, candidates: NDArray[np.intp], fingerprint: int, owner: int) -> int | None:
        """The label that the owner last gave to a message with this fingerprint."""
        rows = self.rows.take(candidates[self._owners.values.take(candidates) == owner])
        rows = rows[rows["fingerprint"] == fingerprint]
        return int(rows["label"][rows["id"].argmax()]) if len(rows) else None

    def _find(self, column: _Column, value: int) -> NDArray[np.intp] | None:
        if not column.may_hold(value):
            return None
        rows = (column.values[: self._extent[0]] == value).nonzero()[0]
        return rows if len(rows) else None


class Memory:
    def __init__(self, slot_bits: int = SLOT_BITS) -> None:
        self.counts: NDArray[np.uint32] = shared_array((1 << slot_bits, 2), np.uint32)
        self.totals: NDArray[np.int64] = shared_array(TOTALS_SHAPE, np.int64)
        self.prior: NDArray[np.uint8] = shared_array(1 << slot_bits, np.uint8)
        self.classifier = Classifier(self.counts, self.totals, self.prior)
        self.names = known_names.KnownNames(shared_array(known_names.SLOTS, np.uint16))
        self.taught = shared_array(2, np.int64).data  # Lessons that teach the site, by label.
        self.sole_teachers = shared_array(2, np.int64).data  # Whose word alone that is, by label, or 0.
        self.index = LessonIndex()
        self.listings = ListingIndex()
        self.key = mmap.mmap(-1, KEY_BYTES)
        self.is_current = shared_array(1, np.int64).data  # 0 while a node is catching up with its cluster.
        self.level_at = shared_array(1, np.float64)  # When it last was level, in Unix time.
