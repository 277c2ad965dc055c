"""Read an SQLite file's rows straight from its leaf pages, so that damage to one page costs only the rows on it.

SQLite itself reads nothing without the file's header, and no row without the pages that lead to it. Deleted rows do
not come back, since every release has had SQLite overwrite them.
"""

import os
import struct
from collections import defaultdict
from contextlib import suppress
from typing import Any, BinaryIO

_PAGE_BYTES, _TABLE_LEAF = 4096, 13
_MOST_ON_PAGE, _LEAST_ON_PAGE = 4061, 489  # Of a row's bytes. The rest are in a chain of overflow pages.
_LARGEST_ROW = 1 << 24
_NUMBER_BYTES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)  # By serial type. Higher types are blobs and text.


class Pages:
    """Rows do not say which table they are in, so a table is known by its number of columns."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file.fileno()
        self._places: defaultdict[int, dict[int, tuple[int, int]]] = defaultdict(dict)
        for number in range(1, os.fstat(self._file).st_size // _PAGE_BYTES + 1):
            page = self._page(number)
            cells = int.from_bytes(page[3:5]) if page[0] == _TABLE_LEAF else 0
            for (start,) in struct.iter_unpack(">H", page[8 : 8 + 2 * cells]):
                with suppress(IndexError, ValueError):
                    row_id, row = self._row(page, start)
                    if len(row) != 2 or row[0] == row_id:  # The clock's table has as many columns as the tokens'.
                        self._places[len(row)][row_id] = number, start

    def ids(self, width: int) -> set[int]:
        return set(self._places[width])

    def rows(self, width: int, ids: list[int]) -> list[list[Any]]:
        places = filter(None, map(self._places[width].get, ids))
        return [self._row(self._page(number), start)[1] for number, start in places]

    def _page(self, number: int) -> bytes:
        return os.pread(self._file, _PAGE_BYTES, (number - 1) * _PAGE_BYTES) if number else b""

    def _row(self, page: bytes, at: int) -> tuple[int, list[Any]]:
        size, at = _varint(page, at)
        row_id, at = _varint(page, at)
        here = size if size <= _MOST_ON_PAGE else _LEAST_ON_PAGE + (size - _LEAST_ON_PAGE) % (_PAGE_BYTES - 4)
        end = at + (here if here <= _MOST_ON_PAGE else _LEAST_ON_PAGE)
        record, link = bytearray(page[at:end]), page[end : end + 4]
        while len(record) < size < _LARGEST_ROW and (page := self._page(int.from_bytes(link))):
            record += page[4:]
            link = page[:4]
        first, *rest = _values(bytes(record[:size]))
        return row_id, [row_id if first is None else first, *rest]


def _values(record: bytes) -> list[Any]:
    header_end, at = _varint(record, 0)
    values, end = list[Any](), header_end
    while at < header_end:
        kind, at = _varint(record, at)
        start, end = end, end + (_NUMBER_BYTES[kind] if kind < 12 else (kind - 12) // 2)
        if kind < 12:
            values.append({0: None, 9: 1}.get(kind, int.from_bytes(record[start:end], signed=True)))
        else:
            values.append(record[start:end].decode() if kind % 2 else record[start:end])
    if end != len(record):
        raise ValueError("the values do not fill the row")
    return values


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 127
        if data[place] < 128:
            return value, place + 1
    return value << 8 | data[at + 8], at + 9
