"""The journal's queries, in SQL that SQLite and PostgreSQL both accept."""

import secrets
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, TypeVar

from msgspec.structs import replace

from spamd.errors import ConfigError, StoreDamaged, TryLater
from spamd.store.lesson import Lesson, LessonWithTokens
from spamd.store.listing import Listing
from spamd.store.tables import LESSONS, LISTINGS, TABLES, Row, Table, checksum, stamp

FORMAT = 2  # Of the journal, backups and the token hashes in them.
CHUNK = 500
REMEDY = " Stop spamd, and run `spamd repair`, or `spamd restore --replace FILE` with a backup."
_PAGE = 1000
# Every format's header begins with these, which is how an older release learns that it is too old.
_FIRST_HEADER_COLUMNS = ("format INTEGER NOT NULL", "hash_key BYTEA NOT NULL", "stamp BIGINT NOT NULL")
_id = attrgetter("id")
T = TypeVar("T")


class Unprepared(TryLater):
    """The journal has no tables yet, or those of an older format."""


class StoreHead(NamedTuple):
    key: bytes
    lessons: int = 0  # This and the next are the stamps of those tables.
    listings: int = 0
    last_id: int = 0  # The highest ever given.
    writes: int = 0
    generation: int = 0  # Drawn anew whenever a store is created or restored.

    def stamp_of(self, table: Table[Any]) -> int:
        return int(getattr(self, table.contents))


LATER_HEADER_COLUMNS = (*(f"{name} BIGINT" for name in StoreHead._fields[2:]), "checksum BIGINT", "spare_key BYTEA")


def chunks(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, CHUNK)):
        yield chunk


def marks(parameters: Sequence[object]) -> str:
    return ", ".join("?" * len(parameters))


def _text(stored: object) -> str:
    return stored.decode(errors="replace") if isinstance(stored, bytes) else ""


class Journal(ABC):
    """Subclasses connect, and turn their driver's errors into TryLater or StoreDamaged."""

    ID_TYPE: ClassVar[str]
    name: str

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]: ...

    @abstractmethod
    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None: ...

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """A transaction that sees one moment of the journal."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """A transaction that excludes other writers, and is durable once it ends."""

    @abstractmethod
    def close(self) -> None: ...

    def damaged(self, cause: object) -> StoreDamaged:
        return StoreDamaged(f"{self.name} is damaged ({cause}).{REMEDY}")

    def exists(self) -> bool:
        return self.has_table("spamd_meta")

    def create(self, key: bytes) -> None:
        self.query(f"CREATE TABLE spamd_meta ({', '.join(_FIRST_HEADER_COLUMNS + LATER_HEADER_COLUMNS)})")
        # Tokens have a table of their own, so that start-up need not read them.
        self.query(f"CREATE TABLE spamd_tokens (id {self.ID_TYPE} PRIMARY KEY, tokens BYTEA NOT NULL)")
        self.create_tables()
        self.set_head(StoreHead(key, generation=secrets.randbits(62)))

    def create_tables(self) -> None:
        for table in TABLES:
            self.query(table.definition(self.ID_TYPE))
        self.query("CREATE INDEX spamd_listings_by_value ON spamd_listings (owner, list_name, value)")

    def start_over(self, key: bytes) -> None:
        """Empty it, whatever state or format its tables are in."""
        for name in ("spamd_meta", "spamd_tokens", *(table.name for table in TABLES)):
            self.query(f"DROP TABLE IF EXISTS {name}")
        self.create(key)

    def header(self) -> Sequence[Any]:
        """The row as it is stored, which begins with a format that this release can read or migrate."""
        rows = self.query("SELECT * FROM spamd_meta")
        if len(rows) > 1:  # pg_restore has added its row to that of a node that found the database empty.
            rows = list({row for row in rows if any(row[2:4])}) or rows[:1]
        if len(rows) != 1:
            raise self.damaged("its header is missing" if not rows else "it has the headers of two stores")
        row: Sequence[Any] = rows[0]
        if isinstance(row[0], int) and row[0] > FORMAT:
            raise ConfigError(f"{self.name} has format {row[0]}, and this spamd reads up to {FORMAT}. Upgrade spamd.")
        if (row[0], len(row)) not in ((1, 3), (FORMAT, len(StoreHead._fields) + 3)):
            raise self.damaged("its header is unreadable")
        return row

    def head(self) -> StoreHead:
        version, *fields = self.header()
        if version != FORMAT:
            raise Unprepared(f"{self.name} has format {version}. Start the daemon, which migrates it.")
        head = StoreHead(*fields[:-2])
        if fields[-2:] != [checksum(head), head.key]:
            raise self.damaged("its header, which holds the hash key, does not match its checksum")
        return head

    def set_head(self, head: StoreHead) -> None:
        """The spare key lets `repair` mend the other, without which no lesson means anything."""
        values = (FORMAT, *head, checksum(head), head.key)
        self.query("DELETE FROM spamd_meta")
        self.query(f"INSERT INTO spamd_meta VALUES ({marks(values)})", values)

    def has_rows(self, table: Table[Any]) -> bool:
        return bool(self.query(f"SELECT 1 FROM {table.name} LIMIT 1"))

    def ids(self, after: int = 0, table: Table[Any] = LESSONS) -> list[int]:
        return [row[0] for row in self.query(f"SELECT id FROM {table.name} WHERE id > ? ORDER BY id", (after,))]

    def newest(self, table: Table[Any]) -> int:
        return int(self.query(f"SELECT max(id) FROM {table.name}")[0][0] or 0)

    def checksums(self, table: Table[Any]) -> Iterator[tuple[int, int]]:
        """Each row's id and checksum, in order. That one is missing shows only at the end."""
        total = 0
        for row_id, value in self.pages(table.name, "id, checksum"):
            yield row_id, value
            total += value if isinstance(value, int) else 0
        self._require_all(table, total)

    def pages(self, name: str, columns: str) -> Iterator[Any]:
        """A table's rows by id, which is the first of `columns`, with only a few in memory at a time."""
        after = 0
        while rows := self.query(f"SELECT {columns} FROM {name} WHERE id > ? ORDER BY id LIMIT {_PAGE}", (after,)):
            yield from rows
            if rows[-1][0] <= after:
                raise self.damaged("its rows are out of order")
            after = rows[-1][0]

    def rows(self, table: Table[Row]) -> Iterator[Row]:
        """Every row, oldest first. That one is missing shows only at the end."""
        total = 0
        for stored in self.pages(table.name, table.columns):
            yield self._intact(table, stored)
            total += stored[-1]
        self._require_all(table, total)

    def where(self, table: Table[Row], condition: str, *parameters: object) -> list[Row]:
        values = [value.encode() if isinstance(value, str) else value for value in parameters]
        found = self.query(f"SELECT {table.columns} FROM {table.name} WHERE {condition}", values)
        return [self._intact(table, stored) for stored in found]

    def with_ids(self, table: Table[Row], ids: Sequence[int]) -> list[Row]:
        return self.where(table, f"id IN ({marks(ids)}) ORDER BY id", *ids)

    def with_text(self, lessons: Sequence[Lesson]) -> Iterator[Lesson]:
        """Fill in the sender, subject and Message-ID. They are not checked, so a damaged lesson can still be undone."""
        ids = list(map(_id, lessons))
        rows = self.query(f"SELECT id, sender, subject, message_id FROM spamd_lessons WHERE id IN ({marks(ids)})", ids)
        texts = {row[0]: map(_text, row[1:]) for row in rows}
        for lesson in lessons:
            sender, subject, message_id = texts.get(lesson.id, ("", "", ""))
            yield replace(lesson, sender=sender, subject=subject, message_id=message_id)

    def tokens(self, lesson: Lesson) -> bytes:
        rows = self.query("SELECT tokens FROM spamd_tokens WHERE id = ?", (lesson.id,))
        return self._checked(lesson, rows[0][0] if rows else None)

    def records(self, ids: Iterable[int]) -> Iterator[LessonWithTokens]:
        for chunk in chunks(ids):
            for *stored, tokens in self.query(
                f"SELECT {LESSONS.columns}, tokens FROM spamd_lessons LEFT JOIN spamd_tokens USING (id) "
                f"WHERE id IN ({marks(chunk)}) ORDER BY id",
                chunk,
            ):
                lesson = self._intact(LESSONS, stored)
                yield lesson, self._checked(lesson, tokens)

    def write(
        self,
        added: Sequence[LessonWithTokens] = (),
        removed: Sequence[tuple[int, int]] = (),
        *,
        listed: Sequence[Listing] = (),
        unlisted: Sequence[Listing] = (),
    ) -> None:
        """`removed` has each lesson's id and checksum."""
        head, lessons = self.head(), [lesson for lesson, _ in added]
        if removed:
            self.execute_many("DELETE FROM spamd_tokens WHERE id = ?", [(row_id,) for row_id, _ in removed])
        if added:
            self.execute_many("INSERT INTO spamd_tokens VALUES (?, ?)", [(row.id, tokens) for row, tokens in added])
        self.set_head(
            StoreHead(
                head.key,
                self._replace(LESSONS, head.lessons, dict(removed), lessons),
                self._replace(LISTINGS, head.listings, {row.id: checksum(row) for row in unlisted}, listed),
                max([head.last_id, *map(_id, lessons), *map(_id, listed)]),
                head.writes + 1,
                head.generation,
            )
        )

    def _replace(self, table: Table[Any], total: int, old: dict[int, int], new: Sequence[Any]) -> int:
        """Take the table's stamp, and return its new one. `old` has the checksum of each id to delete."""
        if old:
            self.execute_many(f"DELETE FROM {table.name} WHERE id = ?", [(row_id,) for row_id in old])
            total -= sum(old.values())
        if new:
            self.execute_many(table.insert, packed := [table.pack(row) for row in new])
            total += sum([values[-1] for values in packed])
        return stamp([total])

    def _require_all(self, table: Table[Any], total: int) -> None:
        if stamp([total]) != self.head().stamp_of(table):
            raise self.damaged(f"its {table.contents} do not match its checksum")

    def _intact(self, table: Table[Row], stored: Sequence[Any]) -> Row:
        if (row := table.unpack(stored)) is None:
            raise self.damaged(f"row {stored[0]} of its {table.contents} does not match its checksum")
        return row

    def _checked(self, lesson: Lesson, tokens: object) -> bytes:
        if not isinstance(tokens, bytes) or zlib.crc32(tokens) != lesson.tokens_crc:
            raise self.damaged(f"the tokens of lesson {lesson.id} do not match their checksum")
        return tokens
