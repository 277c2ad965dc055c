"""The state directory: its lock, where its files are, and how its journal is opened."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

from spamd.errors import ConfigError, StoreDamaged, TryLater
from spamd.private_files import refuse_links
from spamd.settings.schema import Settings
from spamd.store.journal import FORMAT, Journal
from spamd.store.live_journal import LiveJournal
from spamd.store.migration import migrate
from spamd.store.sqlite import KEY_BYTES, SqliteJournal, companions, new_key, note_path

NO_KEY = bytes(KEY_BYTES)  # Of a node that has never reached its cluster.
# Besides the store's.
OTHER_FILES = ("token", "spamd.sock", "verdicts.db", "traffic.json", "last-sweep.json", "domains.json")
_VERIFIED_AT_START_BYTES = 128 << 20  # A larger journal's tokens are checked as they are read, and by `doctor`.

_LOCK_WAIT_SECONDS = 2  # A killed daemon's processes take a moment to let go.


def journal_path(settings: Settings) -> Path:
    # A node that joins a cluster leaves the journal that it had untouched.
    return Path(settings.state_dir, "cluster.db" if settings.store else "journal.db")


def snapshot_path(settings: Settings) -> Path:
    return journal_path(settings).with_suffix(".counts")


def store_bytes(settings: Settings) -> int:
    journal, total = journal_path(settings), 0
    for file in journal.parent.glob(f"{journal.stem}.*"):
        with suppress(OSError):  # Such as an administrator's copy, moved away just now.
            total += file.stat().st_size
    return total


def shared_journal(url: str, patience_seconds: float = 8) -> Journal:
    try:
        from spamd.store.postgres import PostgresJournal
    except ImportError:
        raise ConfigError("store names PostgreSQL, which needs spamd's `postgres` extra. Install it.") from None
    return PostgresJournal(url, patience_seconds)


def open_journal(settings: Settings) -> LiveJournal:
    path, counts = journal_path(settings), snapshot_path(settings)
    refuse_links(path, counts, *companions(path))
    if not path.exists():
        if counts.exists() and not settings.store:
            raise StoreDamaged(f"{path} is missing. Restore a backup, or delete {counts} to start afresh.")
        with SqliteJournal.creating(path, NO_KEY if settings.store else new_key()):
            pass
    for file in (path, counts, *companions(path)):
        with suppress(OSError):
            if file.stat().st_mode & 0o077:  # Copied here without its mode.
                file.chmod(0o600)
    if settings.store:  # The database makes up for whatever the copy's log has lost.
        note_path(path).unlink(missing_ok=True)
    journal = LiveJournal(path)
    journal.require_every_write()
    if path.stat().st_size < _VERIFIED_AT_START_BYTES:
        journal.verify()
    if journal.header()[0] != FORMAT:
        with journal.writing():
            migrate(journal)
    return journal


def lock_state_dir(path: Path) -> int:
    """Create the directory if need be, and hold it until the returned descriptor is closed in every process."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise ConfigError(f"state_dir {path}: {error.strerror}. Choose a directory that this account owns.") from None
    if not os.access(path, os.W_OK):
        os.close(descriptor)
        raise ConfigError(f"state_dir {path} is read-only. Make it writable for this account, or choose another.")
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                os.close(descriptor)
                raise TryLater(f"Another spamd is already running on {path}. Stop it first.") from None
            time.sleep(0.05)
        else:
            return descriptor
