"""Where a node's files are, and how its store is opened from them."""

from contextlib import suppress
from pathlib import Path

from spamd.errors import ConfigError, StoreDamaged
from spamd.settings.schema import Settings
from spamd.store import snapshot
from spamd.store.cluster import ClusterStore
from spamd.store.journal import Journal
from spamd.store.memory import Memory
from spamd.store.sqlite import KEY_BYTES, SqliteJournal, new_key
from spamd.store.store import Store
from spamd.telemetry.log import log

NO_KEY = bytes(KEY_BYTES)  # Of a node that has never reached its cluster.
_VERIFIED_AT_START_BYTES = 128 << 20  # A larger journal's tokens are checked as they are read, and by `doctor`.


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


def open_journal(settings: Settings) -> SqliteJournal:
    path, counts = journal_path(settings), snapshot_path(settings)
    if not path.exists():
        if counts.exists() and not settings.store:
            raise StoreDamaged(f"{path} is missing. Restore a backup, or delete {counts} to start afresh.")
        with SqliteJournal.creating(path, NO_KEY if settings.store else new_key()):
            pass
    for file in (path, counts, Path(f"{path}-wal"), Path(f"{path}-shm")):
        with suppress(OSError):
            if file.stat().st_mode & 0o077:  # Copied here without its mode.
                file.chmod(0o600)
    journal = SqliteJournal(path)
    if path.stat().st_size < _VERIFIED_AT_START_BYTES:
        journal.verify()
    return journal


def open_store(settings: Settings, journal: SqliteJournal, memory: Memory) -> Store:
    start = None
    try:
        start = snapshot.load(snapshot_path(settings), journal.head()[0], memory.counts.size)
    except FileNotFoundError:
        pass
    except (OSError, ValueError) as error:
        log("snapshot_unusable", cause=error, remedy="none needed: the counts are rebuilt from the journal")
    cap = settings.feedback.lessons_per_class
    if settings.store:
        return ClusterStore(shared_journal(settings.store), journal, memory, cap, start)
    return Store(journal, memory, cap, start)
