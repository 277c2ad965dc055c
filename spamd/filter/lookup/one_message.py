"""All that can be said about one message: one that is at hand, one in the record, or one that was taught."""

import asyncio
from contextlib import closing, suppress
from typing import Any

from msgspec.structs import asdict

from spamd.errors import BadInput, TryLater
from spamd.filter import administration
from spamd.filter.explaining.clues import explain
from spamd.filter.explaining.reasons import Case, reasons, standing, told
from spamd.filter.lookup.search import Taught, described, envelope_of
from spamd.filter.service import Filter
from spamd.learning.history import Selection
from spamd.record.notes import Entry
from spamd.record.searching import copies, delivered_copy
from spamd.store.lesson import SITE, Sample
from spamd.store.sqlite import SqliteJournal
from spamd.store.state_dir import journal_path
from spamd.verdict import Envelope, verdict_fields

_MOST_USERS = 50


async def about_message(service: Filter, raw: bytes, envelope: Envelope, *, for_administrator: bool) -> dict[str, Any]:
    """Anyone else hears only of their own reports and the administrator's."""
    message = await service.read(raw)
    verdict = service.judge.verdict(message, envelope)
    identity, taught = message.identity, Taught()
    with suppress(TryLater):  # The verdict does not need the learner, so neither may its explanation.
        taught = await Taught.about(service, [identity.message], [identity.fingerprint])
    lessons = taught.of(identity.message, identity.fingerprint)
    lessons = [lesson for lesson in lessons if for_administrator or lesson.user in (verdict.user, SITE)]
    sentences = reasons(Case(service.judge, message, verdict, envelope, lessons))
    return asdict(explain(service.judge, message, verdict)) | verdict_fields(verdict) | {"reasons": sentences}


async def about_entry(service: Filter, entry: Entry, user: str | None) -> dict[str, Any]:
    """`next_copy` is what the same message would get now, by user, with "" for the site."""
    [row] = await described(service, [(entry, user or SITE)])
    message, next_copy = service.judge.recall(entry), {}
    if entry.sample.key == service.memory.key[:]:  # Or else the store has been replaced since.
        for name in dict.fromkeys([SITE, user or SITE, *row["users"][:_MOST_USERS]]):
            envelope = envelope_of(entry, name) if name else Envelope(entry.interface, sender=entry.envelope_sender)
            next_copy[name] = verdict_fields(service.judge.verdict(message, envelope))
    return row | {"next_copy": next_copy}


async def about_lesson(service: Filter, lesson_id: int) -> dict[str, Any]:
    """`recorded` is the id of the message's verdict, if that is still kept."""
    if not (found := (await administration.history(service, Selection(ids=[lesson_id]), 1)).entries):
        raise BadInput("There is no such lesson. It may have been undone.")
    lesson, sample = found[0], await asyncio.to_thread(_sample, service, lesson_id)
    scans = await service.recent.ask(lambda db: copies(db, sample.identity))
    entry, envelope = delivered_copy(scans, lesson.user), Envelope("history", lesson.user or None)
    message = service.judge.recall(entry or sample)
    verdict = service.judge.verdict(message, envelope)
    today = reasons(Case(service.judge, message, verdict, envelope, knows_origin=bool(entry)))
    return verdict_fields(verdict) | {
        "lesson": lesson,
        "reasons": [told(lesson), standing(lesson), *today],
        "recorded": entry and str(entry.id),
    }


def _sample(service: Filter, lesson_id: int) -> Sample:
    with closing(SqliteJournal(journal_path(service.settings))) as journal:
        [(lesson, tokens)] = journal.records([lesson_id])
    known = lesson.identity, lesson.fingerprint, lesson.heading, lesson.sketch
    shown = lesson.sender, lesson.subject, lesson.message_id
    return Sample(service.memory.key[:], *known, tokens, *shown, lesson.sender_traits)
