"""The journal as the learner holds it: no commit is lost in silence, and no deleted row lingers in the log."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from spamd.errors import SpamdError
from spamd.store.journal import StoreHead
from spamd.store.sqlite import SqliteJournal, WriteNote
from spamd.store.tables import Table

# While commits keep coming, SQLite checkpoints at this size and reuses the log, which is cheaper than growing it.
_LOG_PAGES = 250


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


class LiveJournal(SqliteJournal):
    PRAGMAS = (*SqliteJournal.PRAGMAS, f"wal_autocheckpoint = {_LOG_PAGES}")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file, self._inode, self._note = path, _inode(path), WriteNote(path)
        self._head: StoreHead | None = None  # As last written. No other process writes, so it need not be read back.
        self._is_noted = True
        self._is_checkpointed = self._is_busy = self._has_deleted = False

    def head(self) -> StoreHead:
        return self._head or super().head()

    def set_head(self, head: StoreHead) -> None:
        super().set_head(head)
        self._head, self._is_noted = head, False

    @contextmanager
    def writing(self) -> Iterator[None]:
        if _inode(self._file) != self._inode:  # SQLite would go on writing to a file that vanishes when we stop.
            raise self.damaged("it was deleted or replaced while in use")
        self._is_checkpointed, committed = False, (self._head, self._is_noted)
        try:
            with super().writing():
                yield
        except BaseException:
            self._head, self._is_noted = committed
            raise

    def start_over(self, key: bytes) -> None:
        self._has_deleted = True
        super().start_over(key)

    def secure(self) -> None:
        """Call this between a commit and its acknowledgement."""
        self._is_busy = True
        try:
            if not self._is_noted:
                self._note.write(self.head())
                self._is_noted = True
        finally:
            if self._has_deleted or not self._is_noted:
                self._checkpoint()

    def tidy(self) -> None:
        """Call this several times a second. It checkpoints once commits pause."""
        was_busy, self._is_busy = self._is_busy, False
        if not self._is_checkpointed and (self._has_deleted or not was_busy):
            self._checkpoint()

    def close(self) -> None:
        self._note.close()
        with suppress(SpamdError, OSError):
            self._checkpoint()
        super().close()

    def _replace(self, table: Table[Any], total: int, old: dict[int, int], new: Sequence[Any]) -> int:
        self._has_deleted |= bool(old)
        return super()._replace(table, total, old, new)

    def _checkpoint(self) -> None:
        """Empty the write-ahead log into the file, unless a backup is reading it."""
        self.query("PRAGMA busy_timeout = 0")
        if not self.is_read_only and not self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            self._is_checkpointed, self._is_noted, self._has_deleted = True, True, False
            self._note.clear()
