"""Choose lessons and describe them, for history and undo alike."""

from itertools import islice

from spamd.bayes.classifier import UNIT
from spamd.store.ledger import Ledger
from spamd.store.lesson import LABELS, Lesson
from spamd.store.reports import SITE, Entry, History, Selection


def select(ledger: Ledger, selection: Selection) -> list[Lesson]:
    """Newest first."""
    ids = ledger.lessons.keys() if selection.ids is None else ledger.lessons.keys() & selection.ids
    matching = (
        lesson
        for lesson in map(ledger.lessons.__getitem__, sorted(ids, reverse=True))
        if (selection.user is None or lesson.teacher == selection.user)
        and (selection.since is None or lesson.id >= selection.since * 1e6)
        and (selection.up_to is None or lesson.id <= selection.up_to)
        and (selection.label is None or LABELS[lesson.label] == selection.label)
        and (selection.source is None or lesson.source == selection.source)
    )
    return list(islice(matching, selection.last))


def summarise(ledger: Ledger, lessons: list[Lesson], limit: int) -> History:
    spam = sum(lesson.label for lesson in lessons)
    users = len({lesson.teacher for lesson in lessons} - {SITE})
    return History(len(lessons), len(lessons) - spam, spam, users, [_entry(ledger, x) for x in lessons[:limit]])


def _entry(ledger: Ledger, lesson: Lesson) -> Entry:
    return Entry(
        id=lesson.id,
        time=lesson.id / 1e6,
        user=lesson.teacher,
        source=lesson.source,
        label=LABELS[lesson.label],
        identity=lesson.identity.hex(),
        weight=round(ledger.weight(lesson.id) / UNIT, 3),
        state="active" if lesson.id in ledger.active else "evicted" if ledger.was_evicted(lesson.id) else "relabelled",
    )
