"""Read what is still whole in a damaged journal, and note what is not."""

import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from spamd.errors import StoreDamaged
from spamd.store.backup import BackupRows
from spamd.store.journal import CHUNK, FORMAT, Journal, StoreHead, chunks, marks
from spamd.store.lesson import Lesson
from spamd.store.migration import FORMAT1_COLUMNS, Format1Lesson
from spamd.store.sqlite import KEY_BYTES, SqliteJournal, companions
from spamd.store.tables import LESSONS, LISTINGS, checksum, stamp

_IDS_END = 1 << 62
_HEADER_BYTES, _PAGE_BYTES, _PAGE_COUNT = 100, 4096, slice(28, 32)  # Of an SQLite file.


@contextmanager
def opened_to_salvage(path: Path) -> Iterator[SqliteJournal]:
    """SQLite reads nothing without the file's header and list of tables. So a copy gets a new journal's, if need be."""
    copy, blank = (path.with_name(f".{path.name}.{name}") for name in ("salvaged", "blank"))
    with ExitStack() as stack:
        for borrowed in 0, _HEADER_BYTES, _PAGE_BYTES:
            if borrowed:
                for file in blank, copy, *companions(copy):
                    file.unlink(missing_ok=True)
                    stack.callback(file.unlink, missing_ok=True)
                with SqliteJournal.creating(blank, bytes(KEY_BYTES)):
                    pass
                start = bytearray(blank.read_bytes()[:borrowed])
                start[_PAGE_COUNT] = bytes(4)  # SQLite then goes by the file's size.
                for original, made in zip([path, *companions(path)], [copy, *companions(copy)], strict=True):
                    if original.exists():
                        shutil.copy(original, made)
                with copy.open("r+b") as opened:
                    opened.write(start)
            with suppress(StoreDamaged), ExitStack() as trial:
                journal = trial.enter_context(closing(SqliteJournal(copy if borrowed else path, forgiving=True)))
                if journal.has_table(LESSONS.name):
                    stack.push(trial.pop_all())
                    break
        else:
            raise StoreDamaged(f"{path} has no tables.")
        yield journal


class Salvage:
    """Use it inside a transaction. The findings are complete once `batches` has been read to its end."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.lost_lessons: dict[int, Lesson | None] = {}  # With its row, if only the tokens are damaged.
        self.lost_listings: list[int] = []
        self.head: StoreHead | None = None  # As stored, so it may be wrong.
        self.key: bytes | None = None
        self._sums = [0, 0]  # Of the checksums of the lessons, and of the listings.
        self._version = FORMAT
        self._read_header()

    def batches(self) -> Iterator[BackupRows]:
        columns = LESSONS.columns if self._version == FORMAT else FORMAT1_COLUMNS
        for ids in chunks(sorted(self._ids(LESSONS.name) | self._ids("spamd_tokens"))):
            rows, tokens = self._rows(LESSONS.name, columns, ids), self._rows("spamd_tokens", "id, tokens", ids)
            batch = BackupRows([], [])
            for lesson_id in ids:
                lesson = self._lesson(rows[lesson_id]) if lesson_id in rows else None
                _, packed = tokens.get(lesson_id, (0, None))
                if lesson and isinstance(packed, bytes) and zlib.crc32(packed) == lesson.tokens_crc:
                    batch.records.append((lesson, packed))
                elif lesson_id in rows or lesson_id in tokens:
                    self.lost_lessons[lesson_id] = lesson
            yield batch
        for ids in chunks(sorted(self._ids(LISTINGS.name)) if self._version == FORMAT else ()):
            rows = self._rows(LISTINGS.name, LISTINGS.columns, ids)
            listings = list(filter(None, map(LISTINGS.unpack, rows.values())))
            self.lost_listings += {*ids} - {listing.id for listing in listings}
            self._sums[1] += sum(map(checksum, listings))
            yield BackupRows([], listings)

    def adds_up(self) -> bool:
        """Whether the rows that were read are all that the header counts."""
        return self.head is not None and [stamp([x]) for x in self._sums] == [self.head.lessons, self.head.listings]

    def _read_header(self) -> None:
        try:
            _, key, *rest = self._journal.query("SELECT * FROM spamd_meta ORDER BY stamp DESC")[0]
        except (StoreDamaged, IndexError):
            with suppress(StoreDamaged):
                self._version = FORMAT if self._journal.has_table(LISTINGS.name) else 1
            return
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
        try:
            found = self._journal.query(f"SELECT {columns} FROM {name} WHERE id IN ({marks(ids)})", ids)
        except StoreDamaged:
            if len(ids) == 1:
                return {}
            return self._rows(name, columns, ids[::2]) | self._rows(name, columns, ids[1::2])
        return {row[0]: row for row in found}

    def _ids(self, name: str) -> set[int]:
        """Skip damaged pages by doubling the step in ids until a read succeeds, then read back to the damage."""
        found: set[int] = set()
        position, leap = 0, 1
        while position < _IDS_END:
            ahead, is_blocked = self._walk(name, position, 1)
            if ahead or not is_blocked:
                found.update(ahead, self._walk(name, position + 1, -1)[0] if position else ())
                if not is_blocked:
                    break
                position, leap = ahead[-1], 1
            position, leap = position + leap, 2 * leap
        return found

    def _walk(self, name: str, position: int, direction: int) -> tuple[list[int], bool]:
        """The ids on one side of a position, and whether damage ended the walk."""
        onward = "id > ? ORDER BY id" if direction > 0 else "id < ? ORDER BY id DESC"
        ids: list[int] = []
        for limit in (CHUNK, 1):
            with suppress(StoreDamaged):
                while rows := self._journal.query(f"SELECT id FROM {name} WHERE {onward} LIMIT {limit}", (position,)):
                    ids += [row[0] for row in rows]
                    if (ids[-1] - position) * direction <= 0:
                        return [], True
                    position = ids[-1]
                return ids, False
        return ids, True
