"""The journal in a local file: the whole store on one node, and each node's copy in a cluster."""

import os
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from spamd.errors import SpamdError, TryLater
from spamd.private_files import refuse_links, replacing
from spamd.store.backup import check_journal
from spamd.store.journal import Journal, StoreHead, Unprepared
from spamd.store.tables import checksum

KEY_BYTES = 16
_NOTE_BYTES = 16


def new_key() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


def companions(path: Path) -> list[Path]:
    """SQLite's own files, and the note of its commits."""
    return [*(Path(f"{path}-{suffix}") for suffix in ("wal", "shm", "journal")), note_path(path)]


class SqliteJournal(Journal):
    ID_TYPE = "INTEGER"
    PRAGMAS: tuple[str, ...] = ("synchronous = FULL", "secure_delete = ON", "temp_store = MEMORY")

    def __init__(self, path: Path | None) -> None:
        """Open a file that exists, or a scratch journal in memory."""
        if path:
            refuse_links(path, *companions(path))
        self.name = str(path or "the scratch journal")
        self._path = path
        self._open()

    def _open(self) -> None:
        try:
            self._connect("mode=rw")
            self.is_read_only = False
        except TryLater:
            if not self._path:
                raise
            # A full disk has no room for the index of the log, which SQLite can keep in memory if it only reads.
            log_file = companions(self._path)[0]
            has_log = log_file.exists() and log_file.stat().st_size
            self._connect("mode=ro&vfs=unix-none" if has_log else "immutable=1", "locking_mode = EXCLUSIVE")
            self.is_read_only = True

    def _connect(self, options: str, *first_pragmas: str) -> None:
        target, db = f"{self._path.absolute().as_uri()}?{options}" if self._path else ":memory:", None
        try:
            db = sqlite3.connect(target, uri=True, isolation_level=None, check_same_thread=False)
            for pragma in (*first_pragmas, *self.PRAGMAS):
                db.execute(f"PRAGMA {pragma}")
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if db:
                db.close()
            raise self._failure(error) from None
        self._db = db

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
            if os.path.lexists(path):
                # The old journal's log must not outlive it. Checkpoint it first, in case we die before the rename.
                with suppress(SpamdError):
                    cls(path).close()
            for file in companions(path):
                file.unlink(missing_ok=True)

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

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)))

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[None]:
        if self.is_read_only:
            self._db.close()  # First, since closing a file gives up all of this process's locks on it.
            self._open()
        if self.is_read_only:
            raise unavailable(self.name, "it can only be read")
        return self._transaction("BEGIN IMMEDIATE")

    def close(self) -> None:
        self._db.close()

    def require_every_write(self) -> None:
        """Ask this outside a transaction, so that the journal is no older than the note."""
        note = read_note(self._path) if self._path else b""
        with suppress(Unprepared):  # An older release has restored a backup since.
            if any(note) and is_ahead(note, self.head()):
                raise self.damaged("its write-ahead log has lost the latest changes, which had been acknowledged")

    def verify(self) -> int:
        """Read everything; return the number of lessons."""
        self.require_every_write()
        with self.reading():
            self.header()
            if (finding := self.query("PRAGMA quick_check(1)")[0][0]) != "ok":
                raise self.damaged(" ".join(finding.split()))
            return check_journal(self)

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
        if is_damage(error) or code_of(error) == sqlite3.SQLITE_ERROR:  # A table or a column is missing.
            return self.damaged(error)
        return unavailable(self.name, error)


def code_of(error: Exception) -> int | None:
    code: int | None = getattr(error, "sqlite_errorcode", None)
    return code and code & 0xFF


def is_damage(error: Exception) -> bool:
    if (code := code_of(error)) is None:  # These two then come from decoding text that is no longer text.
        return isinstance(error, sqlite3.OperationalError | UnicodeDecodeError)
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def unavailable(file: object, error: object) -> TryLater:
    return TryLater(f"{file}: {error}. Check the free space and permissions there.")


def note_path(journal: Path) -> Path:
    return Path(f"{journal}-writes")


def read_note(journal: Path) -> bytes:
    with suppress(FileNotFoundError), note_path(journal).open("rb") as file:
        return file.read(_NOTE_BYTES)
    return b""


def is_ahead(note: bytes, head: StoreHead) -> bool:
    """Whether the note is whole, is about this store, and tells of commits that it lacks."""
    writes = int.from_bytes(note[:8])
    return note == _note(head, writes) and isinstance(head.writes, int) and writes > head.writes


def _note(head: StoreHead, writes: int) -> bytes:
    return writes.to_bytes(8) + checksum((head.key, head.generation, writes)).to_bytes(8)


class WriteNote:
    """A file beside the journal that says how many commits it must hold. SQLite takes damage in its log for the end.

    It is written after the commit is synced, and is not synced itself. So a power cut can leave it behind the
    journal or torn, which says nothing, but never ahead of it.
    """

    def __init__(self, journal: Path) -> None:
        self._path = note_path(journal)
        self._descriptor: int | None = None

    def write(self, head: StoreHead) -> None:
        note = _note(head, head.writes)
        if self._descriptor is None:
            with replacing(self._path) as draft:
                draft.write_bytes(note)
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_NOFOLLOW)
        else:
            os.pwrite(self._descriptor, note, 0)

    def clear(self) -> None:
        if self._descriptor is None:
            self._path.unlink(missing_ok=True)
        else:
            os.pwrite(self._descriptor, bytes(_NOTE_BYTES), 0)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
