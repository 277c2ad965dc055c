"""Choose lessons and describe them, for history and undo alike."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Literal

from msgspec import Meta, Struct

from spamd.bayes.classifier import UNIT
from spamd.learning.active_lessons import ActiveLessons
from spamd.store.lesson import LABELS, SITE, Kind, Label, Lesson

_Number = Annotated[int, Meta(ge=0, lt=1 << 62)]
_CLOCK_SKEW_SECONDS = 60  # Between the nodes of a cluster.


class Selection(Struct, frozen=True, forbid_unknown_fields=True):
    """Lessons that meet every condition given."""

    user: str | None = None  # SITE selects the administrator's; None, everyone's.
    since: float | None = None  # Unix time.
    label: Label | None = None
    source: str | None = None
    kind: Kind | None = None
    ids: list[_Number] | None = None
    up_to: _Number | None = None  # The highest id, so that a confirmed undo spares what arrived after its preview.
    last: _Number | None = None  # Only the latest N of those.


class Entry(Struct, frozen=True):
    id: int  # Rises with each lesson, and fits a JavaScript number.
    time: float
    user: str
    source: str
    label: Label
    identity: str  # Hexadecimal, as in the log.
    weight: float  # Held in the site model, from 0 to 1.
    state: Literal["active", "relabelled", "evicted"]
    kind: Kind
    sender: str  # These three are empty for lessons from format 1.
    subject: str
    message_id: str


class History(Struct, frozen=True):
    """The counts cover the whole selection; the entries are its newest."""

    total: int
    ham: int
    spam: int
    users: int
    entries: list[Entry]


def select(lessons: ActiveLessons, selection: Selection) -> list[Lesson]:
    """Newest first."""
    ids = None if selection.ids is None else set(selection.ids)
    matching = (
        lesson
        for lesson, taught in _dated(lessons)
        if (ids is None or lesson.id in ids)
        and (selection.user is None or lesson.teacher == selection.user)
        and (selection.since is None or taught >= selection.since)
        and (selection.up_to is None or lesson.id <= selection.up_to)
        and (selection.label is None or LABELS[lesson.label] == selection.label)
        and (selection.source is None or lesson.source == selection.source)
        and (selection.kind is None or lesson.kind == selection.kind)
    )
    return list(islice(matching, selection.last))


def last_taught(lessons: ActiveLessons) -> float:
    """The Unix time of the newest lesson, or 0."""
    return min(lessons.by_id[lessons.newest()].time / 1e6, time.time()) if lessons.by_id else 0


def _dated(lessons: ActiveLessons) -> Iterator[tuple[Lesson, float]]:
    """Newest first. A lesson that a wrong clock dated in the future is taken to be as old as the one after it."""
    taught = time.time()
    latest = (taught + _CLOCK_SKEW_SECONDS) * 1e6
    for lesson in map(lessons.by_id.__getitem__, sorted(lessons.by_id, reverse=True)):
        if lesson.time <= latest:
            taught = lesson.time / 1e6
        yield lesson, taught


def summarise(lessons: ActiveLessons, chosen: list[Lesson], limit: int) -> History:
    spam = sum(lesson.label for lesson in chosen)
    users = len({lesson.teacher for lesson in chosen} - {SITE})
    return History(len(chosen), len(chosen) - spam, spam, users, [_entry(lessons, x) for x in chosen[:limit]])


def _entry(lessons: ActiveLessons, lesson: Lesson) -> Entry:
    return Entry(
        id=lesson.id,
        time=lesson.time / 1e6,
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
        kind=lesson.kind,
        sender=lesson.sender,
        subject=lesson.subject,
        message_id=lesson.message_id,
    )
