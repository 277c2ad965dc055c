"""Every listing, in a hash table that the learner writes and scans read without a lock."""

import fnmatch
import mmap
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import get_args

from spamd.store.listing import EXPIRING, LONGEST_VALUE, Listing, ListName

_LIST_NUMBERS = {name: number for number, name in enumerate(get_args(ListName))}
_BYTES = 128 << 20  # For as many listings as a store may hold. Pages that are never written cost no memory.
_BUCKETS = 1 << 18
_KEY, _EXPIRES, _LENGTH, _TEXT = 1, 2, 3, 4  # A record's cells. Its first links to the next record, as a bucket does.
# An entry with wildcards is filed under a few of its plain characters: its anchor. A scan looks up each such
# stretch of the address, and so meets only the few entries that could match.
_ANCHOR_SIZES = (6, 3, 0)
_WILDCARD = re.compile(r"[*?]")


def _stretches(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(len(text) - size + 1)] if size else [""]


class _Table:
    """Records are only appended, and linked in once they are whole. Python's hash is the same in forked processes."""

    def __init__(self) -> None:
        self._bytes = mmap.mmap(-1, _BYTES)
        self._cells = memoryview(self._bytes).cast("q")
        self.sizes = memoryview(mmap.mmap(-1, 8 * len(_LIST_NUMBERS))).cast("q")
        self._end = _BUCKETS

    def clear(self) -> None:
        if self._cells[_BUCKETS + _KEY]:  # It has been written to.
            self._bytes[: 8 * _BUCKETS] = bytes(8 * _BUCKETS)
        for number in _LIST_NUMBERS.values():
            self.sizes[number] = 0
        self._end = _BUCKETS

    def find(self, key: int) -> Iterator[int]:
        cells = self._cells
        record = cells[key % _BUCKETS]
        while record:
            if cells[record + _KEY] == key:
                yield record
            record = cells[record]

    def expires(self, record: int) -> int:
        return self._cells[record + _EXPIRES]

    def text(self, record: int) -> str:
        start = 8 * (record + _TEXT)
        return self._bytes[start : start + self._cells[record + _LENGTH]].decode()

    def append(self, key: int, expires: int = 0, text: bytes = b"") -> None:
        cells, record = self._cells, self._end
        self._end += _TEXT + (len(text) + 7) // 8
        cells[record + _KEY], cells[record + _EXPIRES], cells[record + _LENGTH] = key, expires, len(text)
        self._bytes[8 * (record + _TEXT) : 8 * (record + _TEXT) + len(text)] = text
        cells[record] = cells[key % _BUCKETS]
        cells[key % _BUCKETS] = record

    def unlink(self, key: int, record: int) -> None:
        before = key % _BUCKETS
        while self._cells[before] != record:
            before = self._cells[before]
        self._cells[before] = self._cells[record]


class ListingIndex:
    """There are two tables, so that one can be filled afresh while scans read the other."""

    def __init__(self) -> None:
        self._tables = _Table(), _Table()
        self._current = mmap.mmap(-1, 1)
        self._crowds: Counter[int] = Counter()  # The learner's own count of the patterns under each key.

    def is_used(self, list_name: ListName) -> bool:
        return self._tables[self._current[0]].sizes[_LIST_NUMBERS[list_name]] != 0

    def may_hold(self, owner: str) -> bool:
        """False if the owner has no allow or deny entry, which spares looking for each."""
        return any(self._tables[self._current[0]].find(hash((owner,))))

    def holds(self, list_name: ListName, owner: str, value: str) -> bool:
        table = self._tables[self._current[0]]
        for record in table.find(hash((list_name, owner, value))):
            return not 0 < table.expires(record) < time.time()
        return False

    def has(self, listing: Listing) -> bool:
        return self.holds(listing.list_name, listing.owner, listing.value)

    def matching(self, list_name: ListName, owner: str, address: str) -> list[str]:
        """The entries with `*` or `?` that match the whole of an address."""
        table, address, candidates = self._tables[self._current[0]], address[-LONGEST_VALUE:], set[str]()
        for size in _ANCHOR_SIZES:
            if any(table.find(group := hash((list_name, owner, size)))):
                for anchor in _stretches(address, size):
                    candidates.update(map(table.text, table.find(hash((group, anchor)))))
        return sorted(
            pattern
            for pattern in candidates
            if all(part in address for part in _WILDCARD.split(pattern))  # Far cheaper than compiling it.
            and fnmatch.fnmatchcase(address, pattern.replace("[", "[[]"))
        )

    def fill(self, listings: Iterable[Listing]) -> None:
        """Replace everything at once. This also frees the room that removed listings took."""
        spare = 1 - self._current[0]
        self._tables[spare].clear()
        crowds: Counter[int] = Counter()
        for listing in listings:
            self._add(self._tables[spare], crowds, listing)
        self._current[0], self._crowds = spare, crowds

    def add(self, listing: Listing) -> None:
        self._add(self._tables[self._current[0]], self._crowds, listing)

    def remove(self, listing: Listing) -> None:
        """If it is there twice, as while it is being renewed, the older goes."""
        table = self._tables[self._current[0]]
        table.sizes[_LIST_NUMBERS[listing.list_name]] -= 1
        if not _WILDCARD.search(listing.value):
            key = hash((listing.list_name, listing.owner, listing.value))
            table.unlink(key, min(table.find(key)))
            return
        keys = self._anchors(listing)[1]
        record, key = min((at, key) for key in keys for at in table.find(key) if table.text(at) == listing.value)
        table.unlink(key, record)
        self._crowds[key] -= 1

    def _add(self, table: _Table, crowds: Counter[int], listing: Listing) -> None:
        table.sizes[_LIST_NUMBERS[listing.list_name]] += 1
        if listing.list_name not in EXPIRING and (owner := hash((listing.owner,))) not in crowds:
            crowds[owner] = 1
            table.append(owner)
        if not _WILDCARD.search(listing.value):
            table.append(hash((listing.list_name, listing.owner, listing.value)), listing.expires)
            return
        group, keys = self._anchors(listing)
        if group not in crowds:
            crowds[group] = 1
            table.append(group)
        key = min(keys, key=lambda key: crowds.get(key, 0))
        crowds[key] += 1
        table.append(key, text=listing.value.encode())

    @staticmethod
    def _anchors(listing: Listing) -> tuple[int, list[int]]:
        """The key which tells that its owner has anchors of this size, and the keys that it could be filed under."""
        parts = _WILDCARD.split(listing.value)
        size = next(size for size in _ANCHOR_SIZES if size <= max(map(len, parts)))
        group = hash((listing.list_name, listing.owner, size))
        return group, [hash((group, anchor)) for part in parts for anchor in _stretches(part, size)]
