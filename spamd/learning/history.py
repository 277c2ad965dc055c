"""Choose lessons and describe them, for history and undo alike."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf
from typing import Annotated, Literal

from msgspec import Meta, Struct

from spamd.bayes.weighting import UNIT
from spamd.errors import BadInput
from spamd.learning.active_lessons import ActiveLessons
from spamd.store.lesson import LABELS, SITE, Kind, Label, Lesson
from spamd.wording import search_terms, searchable

_Number = Annotated[int, Meta(ge=0, lt=1 << 62)]
_CLOCK_SKEW_SECONDS = 60  # Between the nodes of a cluster.


class Selection(Struct, frozen=True, forbid_unknown_fields=True):
    """Lessons that meet every condition given."""

    user: str | None = None  # SITE selects the administrator's; None, everyone's.
    former_names: list[str] = []  # Under which that user also has lessons.
    since: float | None = None  # Unix time.
    until: float | None = None
    search: Annotated[str, Meta(pattern=r"\S")] | None = None  # Words, each in the sender, subject or Message-ID.
    label: Label | None = None
    source: str | None = None
    kind: Kind | None = None
    ids: list[_Number] | None = None
    identities: list[bytes] | None = None
    fingerprints: list[int] = []  # Widen `identities` to other copies of those messages.
    up_to: _Number | None = None  # The highest id.
    preview: Annotated[str, Meta(pattern=r"^[0-9]{1,19}(-[0-9]{1,19}){2}$")] | None = None  # Only what it showed.
    last: _Number | None = None  # Only the latest N of those.


class Entry(Struct, frozen=True):
    id: int  # Rises with each lesson, and fits a JavaScript number.
    time: float
    user: str
    source: str
    label: Label
    identity: str  # Hexadecimal, as in the log.
    weight: float  # Held in the site model, where a full lesson has 1.
    state: Literal["active", "relabelled", "evicted"]
    kind: Kind
    sender: str  # These three are empty for lessons from format 1.
    subject: str
    message_id: str
    fingerprint: str  # Hexadecimal. Copies of a message share it, unless it is 0.
    personal: bool  # It counts for its user alone, and adds nothing to the site's model.


class History(Struct, frozen=True):
    """The counts cover the whole selection; the entries are its newest."""

    total: int
    ham: int
    spam: int
    users: int
    entries: list[Entry]
    preview: str  # The lowest id, the highest and the total. Ids only rise, so no later lesson falls between them.


def select(lessons: ActiveLessons, selection: Selection) -> list[Lesson]:
    """Newest first."""
    ids = None if selection.ids is None else set(selection.ids)
    names, search = {selection.user, *selection.former_names}, searchable(selection.search or "")
    words = search_terms(search) or {search}  # Quotes with nothing in them must not select everything.
    lowest, highest, previewed = map(int, selection.preview.split("-")) if selection.preview else (0, inf, inf)
    matching = (
        lesson
        for lesson, taught in _dated(lessons, _candidates(lessons, selection))
        if lowest <= lesson.id <= highest
        and (ids is None or lesson.id in ids)
        and (selection.user is None or lesson.teacher in names)
        and (selection.since is None or taught >= selection.since)
        and (selection.until is None or taught <= selection.until)
        and (selection.up_to is None or lesson.id <= selection.up_to)
        and (selection.label is None or LABELS[lesson.label] == selection.label)
        and (selection.source is None or lesson.source == selection.source)
        and (selection.kind is None or lesson.kind == selection.kind)
        and (not search or _mentions(lesson, words))
    )
    chosen = list(islice(matching, selection.last))
    if len(chosen) > previewed:
        raise BadInput("More lessons match than the preview showed, so nothing was done. Look again.")
    return chosen


def _candidates(lessons: ActiveLessons, selection: Selection) -> Iterable[int]:
    """Every explanation asks about its message, so that is narrowed down before anything is sorted."""
    if selection.identities is None:
        return lessons.by_id
    identities, fingerprints = set(selection.identities), set(selection.fingerprints)
    return [
        each.id for each in lessons.by_id.values() if each.identity in identities or each.fingerprint in fingerprints
    ]


def _mentions(lesson: Lesson, words: set[str]) -> bool:
    known = searchable(f"{lesson.sender} {lesson.subject} {lesson.message_id}")
    return all(word in known for word in words)


def last_taught(lessons: ActiveLessons) -> float:
    """The Unix time of the newest lesson, or 0."""
    return min(lessons.by_id[lessons.newest()].time / 1e6, time.time()) if lessons.by_id else 0


def _dated(lessons: ActiveLessons, ids: Iterable[int]) -> Iterator[tuple[Lesson, float]]:
    """Newest first. A lesson that a wrong clock dated in the future is taken to be as old as the one after it."""
    taught = time.time()
    latest = (taught + _CLOCK_SKEW_SECONDS) * 1e6
    for lesson in map(lessons.by_id.__getitem__, sorted(ids, reverse=True)):
        if lesson.time <= latest:
            taught = lesson.time / 1e6
        yield lesson, taught


def summarise(lessons: ActiveLessons, chosen: list[Lesson], limit: int) -> History:
    spam = sum(lesson.label for lesson in chosen)
    users = len({lesson.teacher for lesson in chosen} - {SITE})
    entries = [_entry(lessons, lesson) for lesson in chosen[:limit]]
    preview = f"{chosen[-1].id}-{chosen[0].id}-{len(chosen)}" if chosen else "0-0-0"
    return History(len(chosen), len(chosen) - spam, spam, users, entries, preview)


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
        if lessons.is_active(lesson.id)
        else "evicted"
        if lessons.was_evicted(lesson.id)
        else "relabelled",
        kind=lesson.kind,
        sender=lesson.sender,
        subject=lesson.subject,
        message_id=lesson.message_id,
        personal=lessons.is_personal(lesson.id),
        fingerprint=f"{lesson.fingerprint:x}",
    )
