"""Answer "where is my mail?" from the record of verdicts."""

import socket
import sqlite3
import time
from typing import Any

from msgspec.structs import asdict, replace

from spamd.filter.service import Filter
from spamd.learning.history import Entry as Lesson
from spamd.learning.history import Selection
from spamd.record import database
from spamd.record.notes import Decision, Entry
from spamd.record.searching import Query, matching, oldest_time, terms

MOST_FOUND = 10_000
_ASKED_AT_ONCE = 20_000


async def find(service: Filter, query: Query, limit: int) -> dict[str, Any]:
    words, earliest = terms(query.q), earliest_kept(service)
    query = replace(query, since=max(query.since, earliest))

    def search(db: sqlite3.Connection) -> tuple[list[Entry], float | None]:
        return list(database.load(db, matching(db, query, words, min(limit, MOST_FOUND)))), oldest_time(db, earliest)

    entries, oldest = await service.recent.ask(search) if service.settings.recent_verdicts else ([], None)
    return reach(service, oldest) | {"verdicts": await described(service, entries)}


def earliest_kept(service: Filter) -> float:
    return time.time() - service.settings.recent_days * 86400


def reach(service: Filter, oldest: float | None) -> dict[str, Any]:
    """What an answer from the record covers."""
    settings = service.settings
    return {
        "enabled": settings.recent_verdicts,
        "days": settings.recent_days,
        "oldest": oldest,
        "node": socket.gethostname(),
        "in_cluster": bool(settings.store),
    }


async def described(service: Filter, entries: list[Entry]) -> list[dict[str, Any]]:
    lessons = await lessons_about(service, [entry.sample.identity for entry in entries])
    return [_row(entry) | {"lessons": lessons.get(entry.sample.identity, [])} for entry in entries]


async def lessons_about(service: Filter, identities: list[bytes]) -> dict[bytes, list[Lesson]]:
    """Each teacher's last word on these messages. The store is asked, so every node's reports and every undo count."""
    found: dict[bytes, list[Lesson]] = {}
    for start in range(0, len(identities), _ASKED_AT_ONCE):
        history = await service.history(Selection(identities=identities[start : start + _ASKED_AT_ONCE]), 1 << 30)
        for lesson in history.entries:
            if lesson.state != "relabelled" and lesson not in found.setdefault(
                key := bytes.fromhex(lesson.identity), []
            ):
                found[key].append(lesson)
    return found


def _decided(decision: Decision) -> dict[str, Any]:
    return {"verdict" if name == "label" else name: value for name, value in asdict(decision).items()}


def _row(entry: Entry) -> dict[str, Any]:
    return {
        "id": str(entry.id),  # Too large for a JavaScript number.
        "time": entry.time,
        "interface": entry.interface,
        "queue_id": entry.queue_id,
        "message_id": entry.sample.message_id,
        "envelope_sender": entry.envelope_sender,
        "sender": entry.sender,
        "subject": entry.subject,
        "user": entry.user,
        "recipients": entry.recipients,
        "users": list(entry.mailboxes) or sorted(entry.users),
        **_decided(entry.decision),
        "mailboxes": {user: _decided(decision) for user, decision in entry.mailboxes.items()},
        "others": {name: "spam" if is_spam else "ham" for name, is_spam in entry.others.items()},
        "shadow": entry.shadow,
    }
