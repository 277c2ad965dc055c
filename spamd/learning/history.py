"""Choose lessons and describe them, for history and undo alike."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from math import inf
from operator import attrgetter
from typing import Annotated, Literal

from msgspec import Meta, Struct

from spamd.bayes.classifier import UNIT
from spamd.errors import BadInput
from spamd.learning.active_lessons import ActiveLessons
from spamd.mail.text.folding import search_forms
from spamd.store.lesson import LABELS, SITE, Kind, Label, Lesson
from spamd.wording import search_terms

_Number = Annotated[int, Meta(ge=0, lt=1 << 62)]
_WithText = Callable[[Iterable[Lesson]], Iterator[Lesson]]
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


class HistoryRow(Struct, frozen=True):
    """A lesson as the API shows it."""

    id: int  # Rises with each lesson, and fits a JavaScript number.
    time: float
    user: str
    source: str
    label: Label
    identity: str  # Hexadecimal, as in the log.
    weight: float  # Lesson in the site model, where a full lesson has 1.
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
    entries: list[HistoryRow]
    preview: str  # The lowest id, the highest and the total. Ids only rise, so no later lesson falls between them.


def select(lessons: ActiveLessons, selection: Selection, with_text: _WithText) -> list[Lesson]:
    """Newest first."""
    matching: Iterable[Lesson] = sorted(_candidates(lessons, selection), key=attrgetter("id"), reverse=True)
    if selection.since is not None or selection.until is not None:
        since = -inf if selection.since is None else selection.since
        until = inf if selection.until is None else selection.until
        matching = (lesson for lesson, taught in _dated(matching) if since <= taught <= until)
    lowest, highest, previewed = map(int, selection.preview.split("-")) if selection.preview else (0, inf, inf)
    names, up_to = {selection.user, *selection.former_names}, selection.up_to or 0
    conditions: list[tuple[object, Callable[[Lesson], bool]]] = [
        (selection.preview, lambda x: lowest <= x.id <= highest),
        (selection.user, lambda x: x.teacher in names),
        (selection.up_to, lambda x: x.id <= up_to),
        (selection.label, lambda x: LABELS[x.label] == selection.label),
        (selection.source, lambda x: x.source == selection.source),
        (selection.kind, lambda x: x.kind == selection.kind),
    ]
    for given, is_met in conditions:
        if given is not None:
            matching = filter(is_met, matching)
    if search := selection.search:
        # Quotes with nothing in them must not select everything.
        words = [search_forms(word) for word in search_terms(search) or {search}]
        matching = (lessons.by_id[lesson.id] for lesson in with_text(matching) if _mentions(lesson, words))
    chosen = list(islice(matching, selection.last))
    if len(chosen) > previewed:
        raise BadInput("More lessons match than the preview showed, so nothing was done. Look again.")
    return chosen


def _candidates(lessons: ActiveLessons, selection: Selection) -> Iterable[Lesson]:
    """Every explanation and sweep asks about its messages, so those are narrowed down before anything is sorted."""
    found = lessons.by_id
    if selection.identities is not None:
        found = {i: found[i] for identity in selection.identities for i in lessons.about(identity)}
        if fingerprints := set(selection.fingerprints):
            found |= {lesson.id: lesson for lesson in lessons.by_id.values() if lesson.fingerprint in fingerprints}
    return found.values() if selection.ids is None else [found[i] for i in set(selection.ids) if i in found]


def _mentions(lesson: Lesson, words: list[list[str]]) -> bool:
    text = "\n".join(search_forms(f"{lesson.sender} {lesson.subject} {lesson.message_id}"))
    return all(any(form in text for form in forms) for forms in words)


def last_taught(lessons: ActiveLessons) -> float:
    """The Unix time of the newest lesson, or 0."""
    return min(lessons.by_id[lessons.newest()].time / 1e6, time.time()) if lessons.by_id else 0


def _dated(newest_first: Iterable[Lesson]) -> Iterator[tuple[Lesson, float]]:
    """A lesson that a wrong clock dated in the future is taken to be as old as the one after it."""
    taught = time.time()
    latest = (taught + _CLOCK_SKEW_SECONDS) * 1e6
    for lesson in newest_first:
        if lesson.time <= latest:
            taught = lesson.time / 1e6
        yield lesson, taught


def summarise(lessons: ActiveLessons, chosen: list[Lesson], limit: int, with_text: _WithText) -> History:
    spam = sum(lesson.label for lesson in chosen)
    users = len({lesson.teacher for lesson in chosen} - {SITE})
    entries = [_entry(lessons, lesson) for lesson in with_text(chosen[:limit])]
    preview = f"{chosen[-1].id}-{chosen[0].id}-{len(chosen)}" if chosen else "0-0-0"
    return History(len(chosen), len(chosen) - spam, spam, users, entries, preview)


def _entry(lessons: ActiveLessons, lesson: Lesson) -> HistoryRow:
    return HistoryRow(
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
