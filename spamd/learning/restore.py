"""Put a backup in place of the store, while the daemon is stopped."""

import os
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from spamd.errors import BadInput, StoreDamaged
from spamd.learning.shared_memory import Memory
from spamd.learning.writer import Writer
from spamd.settings.schema import Settings
from spamd.store import backup, snapshot
from spamd.store.journal import Journal
from spamd.store.sqlite import SqliteJournal
from spamd.store.state_dir import journal_path, lock_state_dir, shared_journal, snapshot_path

_PATIENCE_SECONDS = 600


def restore(settings: Settings, source: Path, *, replace: bool) -> int:
    """Return the number of lessons restored. On any failure the old store is as it was."""
    count = backup.check(source)
    key, batches = backup.read(source)
    lock = lock_state_dir(Path(settings.state_dir))
    try:
        if settings.store:
            with closing(shared_journal(settings.store, _PATIENCE_SECONDS)) as shared, shared.writing():
                if not replace and shared.exists():
                    _require_empty(shared)
                shared.start_over(key)
                _fill(shared, batches)
        else:
            path = journal_path(settings)
            if path.exists() and not replace:
                with closing(SqliteJournal(path)) as old:
                    _require_empty(old)
            with SqliteJournal.creating(path, key) as journal:
                _fill(journal, batches)
                snapshot_path(settings).unlink(missing_ok=True)
            _save_counts(settings)
    except OSError as error:
        raise StoreDamaged(f"Nothing was restored to {settings.state_dir}: {error.strerror}.") from None
    finally:
        os.close(lock)
    return count


def _save_counts(settings: Settings) -> None:
    """Add the lessons up now, so that the daemon starts as quickly as ever."""
    with closing(SqliteJournal(journal_path(settings))) as journal, suppress(OSError):
        model = Writer(journal, Memory(), settings.feedback.lessons_per_class).model
        snapshot.save(snapshot_path(settings), model.key, model.snapshot())


def _require_empty(journal: Journal) -> None:
    if held := len(journal.ids()):
        raise BadInput(f"{journal.name} already holds {held} lessons. Add --replace to discard them.")


def _fill(journal: Journal, batches: Iterable[backup.Batch]) -> None:
    for batch in batches:
        journal.write(batch.records, listed=batch.listings)
