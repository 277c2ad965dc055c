"""Put a backup in place of the store, while the daemon is stopped."""

import os
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from spamd.errors import BadInput, StoreDamaged
from spamd.learning.shared_memory import Memory
from spamd.learning.writer import Writer
from spamd.private_files import as_owner_of
from spamd.settings.schema import Settings
from spamd.store import backup, snapshot
from spamd.store.journal import Journal
from spamd.store.sqlite import SqliteJournal
from spamd.store.state_dir import journal_path, lock_state_dir, shared_journal, snapshot_path
from spamd.store.tables import LISTINGS
from spamd.wording import count_of

PATIENCE_SECONDS = 600


def restore(settings: Settings, source: Path, *, replace: bool) -> int:
    """Return the number of lessons restored. On any failure the old store is as it was."""
    count = backup.check(source)
    path = journal_path(settings)
    lock = lock_state_dir(path.parent)
    try:
        with backup.reading(source) as (key, batches):
            if settings.store:
                with closing(shared_journal(settings.store, PATIENCE_SECONDS)) as shared, shared.writing():
                    if not replace and shared.exists():
                        _require_empty(shared)
                    shared.start_over(key)
                    fill(shared, batches)
                return count
            with as_owner_of(path.parent):
                if os.path.lexists(path) and not replace:
                    with closing(SqliteJournal(path)) as old:
                        _require_empty(old)
                with SqliteJournal.creating(path, key) as journal:
                    fill(journal, batches)
                    snapshot_path(settings).unlink(missing_ok=True)
                save_counts(settings)
    except OSError as error:
        raise StoreDamaged(f"Nothing was restored to {settings.state_dir}: {error.strerror}.") from None
    finally:
        os.close(lock)
    return count


def save_counts(settings: Settings) -> None:
    """Add the lessons up now, so that the daemon starts as quickly as ever."""
    with closing(SqliteJournal(journal_path(settings))) as journal, suppress(OSError):
        model = Writer(journal, Memory(), settings.feedback.lessons_per_class).model
        snapshot.save(snapshot_path(settings), model.key, model.snapshot())


def _require_empty(journal: Journal) -> None:
    if held := len(journal.ids()):
        raise BadInput(f"{journal.name} already holds {count_of(held, 'lesson')}. Add --replace to discard them.")
    if journal.has_table(LISTINGS.name) and journal.has_rows(LISTINGS):
        raise BadInput(f"{journal.name} already holds lists or correspondents. Add --replace to discard them.")


def fill(journal: Journal, batches: Iterable[backup.BackupRows]) -> None:
    for batch in batches:
        journal.write(batch.records, listed=batch.listings)
