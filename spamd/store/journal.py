"""The journal's tables and queries, in SQL that SQLite and PostgreSQL both accept."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice, starmap
from typing import Any, ClassVar, TypeVar

from msgspec.structs import astuple

from spamd.errors import ConfigError, StoreDamaged
from spamd.store.lesson import FORMAT, STAMP_MODULUS, Lesson, Record

CHUNK = 500
_COLUMNS = ", ".join(Lesson.__struct_fields__)
_INSERT = f"INSERT INTO spamd_lessons ({_COLUMNS}) VALUES ({', '.join('?' * len(Lesson.__struct_fields__))})"
# Tokens have a table of their own, so that start-up need not read them.
_SCHEMA = (
    "CREATE TABLE spamd_meta (format INTEGER NOT NULL, hash_key BYTEA NOT NULL, stamp BIGINT NOT NULL)",
    """CREATE TABLE spamd_lessons (
        id {id} PRIMARY KEY, identity BYTEA NOT NULL, teacher TEXT NOT NULL, source TEXT NOT NULL,
        label SMALLINT NOT NULL, fingerprint BIGINT NOT NULL, heading BIGINT NOT NULL, sketch BYTEA NOT NULL,
        weight INTEGER NOT NULL, disputed SMALLINT NOT NULL, top_ups BYTEA NOT NULL,
        evicts BYTEA NOT NULL, tokens_crc BIGINT NOT NULL)""",
    "CREATE TABLE spamd_tokens (id {id} PRIMARY KEY, tokens BYTEA NOT NULL)",
)
T = TypeVar("T")


def chunks(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, CHUNK)):
        yield chunk


class Journal(ABC):
    """Subclasses connect, and turn their driver's errors into TryLater or StoreDamaged."""

    ID_TYPE: ClassVar[str]
    name: str

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]: ...

    @abstractmethod
    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None: ...

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """A transaction that sees one moment of the journal."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """A transaction that excludes other writers, and is durable once it ends."""

    @abstractmethod
    def close(self) -> None: ...

    def damaged(self, cause: object) -> StoreDamaged:
        return StoreDamaged(
            f"{self.name} is damaged ({cause}). Stop spamd and run `spamd restore --replace FILE` with a backup, "
            "or move the state directory aside to start afresh."
        )

    def create(self, key: bytes) -> None:
        for statement in _SCHEMA:
            self.query(statement.format(id=self.ID_TYPE))
        self.query("INSERT INTO spamd_meta VALUES (?, ?, 0)", (FORMAT, key))

    def clear(self, key: bytes) -> None:
        self.query("DELETE FROM spamd_lessons")
        self.query("DELETE FROM spamd_tokens")
        self.query("UPDATE spamd_meta SET hash_key = ?, stamp = 0", (key,))

    def head(self) -> tuple[bytes, int]:
        """Return the hash key and the stamp."""
        rows = self.query("SELECT format, hash_key, stamp FROM spamd_meta")
        if len(rows) != 1:
            raise self.damaged("its header is missing")
        version, key, stamp = rows[0]
        if version != FORMAT:
            raise ConfigError(f"{self.name} has format {version}, and this spamd reads up to {FORMAT}. Upgrade spamd.")
        return key, stamp

    def ids(self, after: int = 0) -> list[int]:
        return [row[0] for row in self.query("SELECT id FROM spamd_lessons WHERE id > ? ORDER BY id", (after,))]

    def lessons(self) -> list[Lesson]:
        """Return every lesson, oldest first, having checked that they are all there and intact."""
        lessons = list(starmap(Lesson, self.query(f"SELECT {_COLUMNS} FROM spamd_lessons ORDER BY id")))
        if sum(lesson.stamp() for lesson in lessons) % STAMP_MODULUS != self.head()[1]:
            raise self.damaged("its lessons do not match its checksum")
        return lessons

    def tokens(self, lesson: Lesson) -> bytes:
        rows = self.query("SELECT tokens FROM spamd_tokens WHERE id = ?", (lesson.id,))
        return self._checked(lesson, rows[0][0] if rows else None)

    def records(self, ids: Iterable[int]) -> Iterator[Record]:
        for chunk in chunks(ids):
            for *columns, tokens in self.query(
                f"SELECT {_COLUMNS}, tokens FROM spamd_lessons LEFT JOIN spamd_tokens USING (id) "
                f"WHERE id IN ({', '.join('?' * len(chunk))}) ORDER BY id",
                chunk,
            ):
                lesson = Lesson(*columns)
                yield lesson, self._checked(lesson, tokens)

    def write(self, added: Sequence[Record], removed: Sequence[Lesson] = ()) -> None:
        if removed:
            ids = [(lesson.id,) for lesson in removed]
            self.execute_many("DELETE FROM spamd_lessons WHERE id = ?", ids)
            self.execute_many("DELETE FROM spamd_tokens WHERE id = ?", ids)
        if added:
            self.execute_many(_INSERT, [astuple(lesson) for lesson, _ in added])
            self.execute_many("INSERT INTO spamd_tokens VALUES (?, ?)", [(row.id, tokens) for row, tokens in added])
        change = sum(lesson.stamp() for lesson, _ in added) - sum(lesson.stamp() for lesson in removed)
        self.query(f"UPDATE spamd_meta SET stamp = (stamp + ?) & {STAMP_MODULUS - 1}", (change % STAMP_MODULUS,))

    def _checked(self, lesson: Lesson, tokens: object) -> bytes:
        if not isinstance(tokens, bytes) or zlib.crc32(tokens) != lesson.tokens_crc:
            raise self.damaged(f"the tokens of lesson {lesson.id} do not match their checksum")
        return tokens
