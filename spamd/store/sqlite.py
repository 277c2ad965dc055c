"""The journal in a local file: the whole store on one node, and each node's copy in a cluster."""

import os
import secrets
import sqlite3
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from spamd.atomic_files import replacing
from spamd.errors import SpamdError, TryLater
from spamd.store.journal import Journal
from spamd.store.tables import TABLES

KEY_BYTES = 16
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_PRAGMAS = (
    "synchronous = FULL",
    "secure_delete = ON",
    "temp_store = MEMORY",
    "wal_autocheckpoint = 256",
    "journal_size_limit = 1048576",
)


def new_key() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


def _inode(path: Path | None) -> int | None:
    try:
        return path.stat().st_ino if path else None
    except OSError:
        return None


class SqliteJournal(Journal):
    ID_TYPE = "INTEGER"

    def __init__(self, path: Path | None) -> None:
        """Open a file that exists, or a scratch journal in memory."""
        self.name = str(path or "the scratch journal")
        target = f"{path.absolute().as_uri()}?mode=rw" if path else ":memory:"
        try:
            self._db = sqlite3.connect(target, uri=True, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise self._failure(error) from None
        self._path, self._inode = path, _inode(path)
        for pragma in _PRAGMAS:
            self.query(f"PRAGMA {pragma}")

    @classmethod
    @contextmanager
    def creating(cls, path: Path, key: bytes) -> Iterator["SqliteJournal"]:
        """Build a journal that appears at `path` whole or not at all. So an empty file there is damage."""
        with replacing(path) as draft:
            journal = cls(draft)
            try:
                journal.query("PRAGMA journal_mode = OFF")
                with journal.writing():
                    journal.create(key)
                    yield journal
                journal.query("PRAGMA journal_mode = WAL")
            finally:
                journal.close()
            if path.exists():
                # The old journal's log must not outlive it. Fold it in first, in case we die before the rename.
                with suppress(SpamdError):
                    cls(path).close()
            for suffix in ("-wal", "-shm"):
                with suppress(FileNotFoundError):
                    os.unlink(f"{path}{suffix}")

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            return self._db.execute(sql, parameters).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._failure(error) from None

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        try:
            self._db.executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def exists(self) -> bool:
        return True  # A file appears only with its tables.

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[None]:
        if _inode(self._path) != self._inode:  # SQLite would go on writing to a file that vanishes when we stop.
            raise self.damaged("it was deleted or replaced while in use")
        return self._transaction("BEGIN IMMEDIATE")

    def close(self) -> None:
        self._db.close()

    def erase_log(self) -> bool:
        """Empty the write-ahead log, which still holds deleted lessons. False if a backup is reading it."""
        self.query("PRAGMA busy_timeout = 0")
        return not self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]

    def verify(self) -> int:
        """Read everything; return the number of lessons."""
        with self.reading():
            if (finding := self.query("PRAGMA quick_check(1)")[0][0]) != "ok":
                raise self.damaged(" ".join(finding.split()))
            for table in TABLES:
                deque(self.rows(table), 0)
            return sum(1 for _ in self.records(self.ids()))

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        self.query(begin)
        try:
            yield
            self.query("COMMIT")
        finally:
            if self._db.in_transaction:
                self.query("ROLLBACK")

    def _failure(self, error: Exception) -> SpamdError:
        # Errors with no code come from decoding text that is no longer text.
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE:
            return self.damaged(error)
        return TryLater(f"{self.name}: {error}. Check the free space and permissions there.")
