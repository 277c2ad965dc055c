"""Choose lessons and describe them, for history and undo alike."""

from itertools import islice
from typing import Annotated, Literal

from msgspec import Meta, Struct

from spamd.bayes.classifier import UNIT
from spamd.learning.active_lessons import ActiveLessons
from spamd.store.lesson import LABELS, SITE, Label, Lesson

_Number = Annotated[int, Meta(ge=0, lt=1 << 62)]


class Selection(Struct, frozen=True, forbid_unknown_fields=True):
    """Lessons that meet every condition given."""

    user: str | None = None  # SITE selects the administrator's; None, everyone's.
    since: float | None = None  # Unix time.
    label: Label | None = None
    source: str | None = None
    ids: list[_Number] | None = None
    up_to: _Number | None = None  # The highest id, so that a confirmed undo spares what arrived after its preview.
    last: _Number | None = None  # Only the latest N of those.


class Entry(Struct, frozen=True):
    id: int  # Rises with time, and fits a JavaScript number.
    time: float
    user: str
    source: str
    label: Label
    identity: str  # Hexadecimal, as in the log.
    weight: float  # Held in the site model, from 0 to 1.
    state: Literal["active", "relabelled", "evicted"]


class History(Struct, frozen=True):
    """The counts cover the whole selection; the entries are its newest."""

    total: int
    ham: int
    spam: int
    users: int
    entries: list[Entry]


def select(lessons: ActiveLessons, selection: Selection) -> list[Lesson]:
    """Newest first."""
    ids = lessons.by_id.keys() if selection.ids is None else lessons.by_id.keys() & selection.ids
    matching = (
        lesson
        for lesson in map(lessons.by_id.__getitem__, sorted(ids, reverse=True))
        if (selection.user is None or lesson.teacher == selection.user)
        and (selection.since is None or lesson.id >= selection.since * 1e6)
        and (selection.up_to is None or lesson.id <= selection.up_to)
        and (selection.label is None or LABELS[lesson.label] == selection.label)
        and (selection.source is None or lesson.source == selection.source)
    )
    return list(islice(matching, selection.last))


def summarise(lessons: ActiveLessons, chosen: list[Lesson], limit: int) -> History:
    spam = sum(lesson.label for lesson in chosen)
    users = len({lesson.teacher for lesson in chosen} - {SITE})
    return History(len(chosen), len(chosen) - spam, spam, users, [_entry(lessons, x) for x in chosen[:limit]])


def _entry(lessons: ActiveLessons, lesson: Lesson) -> Entry:
    return Entry(
        id=lesson.id,
        time=lesson.id / 1e6,
        user=lesson.teacher,
        source=lesson.source,
        label=LABELS[lesson.label],
        identity=lesson.identity.hex(),
        weight=round(lessons.weight(lesson.id) / UNIT, 3),
        state="active"
        if lesson.id in lessons.active
        else "evicted"
        if lessons.was_evicted(lesson.id)
        else "relabelled",
    )
