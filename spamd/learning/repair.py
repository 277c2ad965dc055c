"""Keep what is whole in a damaged store, while the daemon is stopped."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

from msgspec import Struct

from spamd.errors import BadInput, StoreDamaged
from spamd.learning.restore import PATIENCE_SECONDS, fill, save_counts
from spamd.private_files import as_owner_of, refuse_links
from spamd.settings.schema import Settings
from spamd.store import backup, snapshot
from spamd.store.journal import REMEDY, Journal
from spamd.store.lesson import LABELS, Lesson
from spamd.store.pages import Pages
from spamd.store.salvage import Salvage
from spamd.store.sqlite import SqliteJournal, is_ahead, read_note
from spamd.store.state_dir import journal_path, lock_state_dir, shared_journal, snapshot_path
from spamd.store.tables import LISTINGS


class LostLesson(Struct):
    """All but the id is None if the row itself is damaged."""

    id: int
    time: float | None = None
    user: str | None = None
    label: str | None = None
    subject: str | None = None


class Repair(Struct):
    damage: str | None  # None if the store was intact, and so was left alone.
    lessons: int  # That it holds now.
    lost: list[LostLesson] = []
    lost_listings: int = 0
    is_all_accounted_for: bool = True  # If not, more was lost or changed than can be named.
    set_aside: str | None = None  # The damaged file.


def repair(settings: Settings) -> Repair:
    path = journal_path(settings)
    refuse_links(path)
    with ExitStack() as stack:
        stack.callback(os.close, lock_state_dir(path.parent))
        shared = None
        if settings.store:
            shared = stack.enter_context(closing(shared_journal(settings.store, PATIENCE_SECONDS)))
            stack.enter_context(shared.writing())
            if not shared.exists():
                raise BadInput(f"{shared.name} has no tables. Run `spamd restore FILE` with a backup.")
        elif not path.exists():
            raise BadInput(f"{path} does not exist. Give the --config that the daemon uses, or restore a backup.")
        stack.enter_context(as_owner_of(path.parent))
        try:
            return _repair(settings, shared)
        except OSError as error:
            raise StoreDamaged(f"The repair of {path} was not finished: {error.strerror}.") from None


def _repair(settings: Settings, shared: Journal | None) -> Repair:
    """A cluster's node makes its copy anew from the database, and then the database from that, if need be."""
    path = journal_path(settings)
    lessons, damage, shared_damage = 0, None, None
    try:
        if path.exists():
            with closing(SqliteJournal(path)) as journal:
                lessons = journal.verify()
    except StoreDamaged as error:
        damage = error
    try:
        lessons = backup.check_journal(shared) if shared else lessons
    except StoreDamaged as error:
        damage = shared_damage = error
    if not damage:
        return Repair(None, lessons)
    outcome = _rebuild(settings, shared, str(damage).removesuffix(f".{REMEDY}"))
    if shared and shared_damage:
        with closing(SqliteJournal(path)) as copy, copy.reading():
            shared.start_over(copy.head().key)
            fill(shared, backup.batches(copy))
    save_counts(settings)
    return outcome


def _rebuild(settings: Settings, shared: Journal | None, damage: str) -> Repair:
    path = journal_path(settings)
    aside = path.with_name(time.strftime(f"damaged-%Y%m%d-%H%M%S-{secrets.token_hex(2)}.db"))
    with ExitStack() as reading:
        # The check for damage has had SQLite copy its log into the file.
        own = Salvage(Pages(reading.enter_context(path.open("rb")))) if path.exists() else None
        has_lost_writes = own and own.head and is_ahead(read_note(path), own.head)
        source = Salvage(shared) if shared else own
        if not (source and (key := source.key or (own and own.key) or snapshot.key_of(snapshot_path(settings)))):
            raise StoreDamaged(f"{damage}, and its hash key is lost too. Run `spamd restore --replace FILE`.")
        with SqliteJournal.creating(path, key) as mended:
            fill(mended, source.batches())
            is_complete = source.adds_up() and (bool(shared) or not has_lost_writes)
            if shared and own and own.key == key:
                fill(mended, _spare_parts(own, source, mended))
                is_complete |= own.head is not None and own.head[1:3] == mended.head()[1:3]
            lessons = len(mended.ids())
            if not lessons and not is_complete:
                raise StoreDamaged(f"{damage}, and no lesson can be read. Run `spamd restore --replace FILE`.")
            reading.close()
            if path.exists():
                os.link(path, aside)
    lost = [_described(lesson_id, lesson) for lesson_id, lesson in source.lost_lessons.items()]
    kept = str(aside) if aside.exists() else None
    return Repair(damage, lessons, lost, len(source.lost_listings), is_complete, kept)


def _spare_parts(copy: Salvage, database: Salvage, mended: Journal) -> Iterator[backup.BackupRows]:
    """What the copy has whole of the rows that the database lost. If the two were level, that is any that it lacks."""
    was_level = bool(copy.head and database.head and copy.head[1:3] == database.head[1:3])
    held = {*mended.ids(), *mended.ids(table=LISTINGS)}
    lost = {*database.lost_lessons, *database.lost_listings}
    for batch in copy.batches():
        ids = {*(lesson.id for lesson, _ in batch.records), *(listing.id for listing in batch.listings)}
        wanted = ids - held if was_level else ids & lost
        yield backup.BackupRows(
            [x for x in batch.records if x[0].id in wanted], [x for x in batch.listings if x.id in wanted]
        )
        for row_id in wanted:
            database.lost_lessons.pop(row_id, None)
        database.lost_listings = [row_id for row_id in database.lost_listings if row_id not in wanted]


def _described(lesson_id: int, lesson: Lesson | None) -> LostLesson:
    if not lesson:
        return LostLesson(lesson_id)
    return LostLesson(lesson_id, lesson.time / 1e6, lesson.teacher, LABELS[lesson.label], lesson.subject)
