"""Read what is still whole in a damaged journal, and note what is not."""

import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from spamd.store.backup import BackupRows
from spamd.store.journal import FORMAT, Journal, StoreHead, chunks, marks
from spamd.store.lesson import Lesson
from spamd.store.migration import FORMAT1_COLUMNS, Format1Lesson
from spamd.store.pages import Pages
from spamd.store.sqlite import KEY_BYTES
from spamd.store.tables import LESSONS, LISTINGS, checksum, stamp

_TOKENS = "spamd_tokens", "id, tokens"
_HEADER_WIDTHS = (len(StoreHead._fields) + 3, 3)  # In this format, and in the first.


def _width(columns: str) -> int:
    return columns.count(",") + 1


class Salvage:
    """Read a database inside a transaction. The findings are complete once `batches` has been read to its end."""

    def __init__(self, source: Journal | Pages) -> None:
        self._source = source
        self.lost_lessons: dict[int, Lesson | None] = {}  # With its row, if only the tokens are damaged.
        self.lost_listings: list[int] = []
        self.head: StoreHead | None = None  # As stored, so it may be wrong.
        self.key: bytes | None = None
        self._sums = [0, 0]  # Of the checksums of the lessons, and of the listings.
        self._version = FORMAT
        self._read_header()

    def batches(self) -> Iterator[BackupRows]:
        columns = LESSONS.columns if self._version == FORMAT else FORMAT1_COLUMNS
        for ids in chunks(sorted(self._ids(LESSONS.name, columns) | self._ids(*_TOKENS))):
            rows, tokens = self._rows(LESSONS.name, columns, ids), self._rows(*_TOKENS, ids)
            batch = BackupRows([], [])
            for lesson_id in ids:
                lesson = self._lesson(rows[lesson_id]) if lesson_id in rows else None
                _, packed = tokens.get(lesson_id, (0, None))
                if lesson and isinstance(packed, bytes) and zlib.crc32(packed) == lesson.tokens_crc:
                    batch.records.append((lesson, packed))
                else:
                    self.lost_lessons[lesson_id] = lesson
            yield batch
        for ids in chunks(sorted(self._ids(LISTINGS.name, LISTINGS.columns)) if self._version == FORMAT else ()):
            rows = self._rows(LISTINGS.name, LISTINGS.columns, ids)
            listings = list(filter(None, map(LISTINGS.unpack, rows.values())))
            self.lost_listings += {*ids} - {listing.id for listing in listings}
            self._sums[1] += sum(map(checksum, listings))
            yield BackupRows([], listings)

    def adds_up(self) -> bool:
        """Whether the rows that were read are all that the header counts."""
        return self.head is not None and [stamp([x]) for x in self._sums] == [self.head.lessons, self.head.listings]

    def _read_header(self) -> None:
        if isinstance(source := self._source, Pages):
            found = [row for width in _HEADER_WIDTHS for row in source.rows(width, sorted(source.ids(width)))]
            self._version = 1 if source.ids(_width(FORMAT1_COLUMNS)) else FORMAT
        else:
            found = source.query("SELECT * FROM spamd_meta ORDER BY stamp DESC")
            self._version = FORMAT if source.has_table(LISTINGS.name) else 1
        if not found:
            return
        _, key, *rest = found[0]
        if len(rest) == 1:
            self._version, self.head, keys = 1, StoreHead(key, *rest), [key]
        else:
            *numbers, expected, spare = rest
            self.head = StoreHead(key, *numbers)
            keys = [key] if key == spare else [x for x in (key, spare) if checksum(StoreHead(x, *numbers)) == expected]
        self.key = next((x for x in keys if isinstance(x, bytes) and len(x) == KEY_BYTES), None)

    def _lesson(self, stored: Any) -> Lesson | None:
        if self._version == FORMAT:
            lesson = LESSONS.unpack(stored)
            self._sums[0] += stored[-1] if lesson else 0
            return lesson
        try:  # Its rows have no checksums of their own.
            old = msgspec.convert(stored, Format1Lesson, builtin_types=[bytes])
        except msgspec.ValidationError:
            return None
        self._sums[0] += checksum(old)
        return old.migrated() if old.label in (0, 1) else None

    def _rows(self, name: str, columns: str, ids: list[int]) -> dict[int, Any]:
        if isinstance(self._source, Pages):
            found = self._source.rows(_width(columns), ids)
        else:
            found = self._source.query(f"SELECT {columns} FROM {name} WHERE id IN ({marks(ids)})", ids)
        return {row[0]: row for row in found}

    def _ids(self, name: str, columns: str) -> set[int]:
        if isinstance(self._source, Pages):
            return self._source.ids(_width(columns))
        return {row[0] for row in self._source.query(f"SELECT id FROM {name}")}
