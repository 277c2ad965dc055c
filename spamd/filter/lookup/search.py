"""Answer "where is my mail, and why?", from the record of verdicts and from the lessons."""

import asyncio
import socket
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from spamd.filter import administration
from spamd.filter.explaining.reasons import Case, gist, reasons
from spamd.filter.service import Filter
from spamd.learning.history import HistoryRow, Selection
from spamd.record import database
from spamd.record.notes import Entry
from spamd.record.searching import Query, matching, oldest_time, terms
from spamd.verdict import Envelope, verdict_fields

MOST_FOUND = 10_000
_ALL = 1 << 30


class Taught:
    """Each teacher's last word on some messages. It comes from the store, so every node and undo counts."""

    def __init__(self, lessons: Sequence[HistoryRow] = ()) -> None:
        self._by_key: dict[bytes | int, list[HistoryRow]] = defaultdict(list)
        for lesson in lessons:
            if lesson.state != "relabelled":
                self._by_key[bytes.fromhex(lesson.identity)].append(lesson)
                self._by_key[int(lesson.fingerprint, 16)].append(lesson)
        self._by_key.pop(0, None)  # Too short to have copies.

    @classmethod
    async def about(cls, service: Filter, identities: list[bytes], fingerprints: Sequence[int] = ()) -> "Taught":
        if not identities:
            return cls()
        selection = Selection(identities=identities, fingerprints=list(filter(None, fingerprints)))
        return cls((await administration.history(service, selection, _ALL)).entries)

    def of(self, identity: bytes, fingerprint: int = 0) -> list[HistoryRow]:
        """Newest first. With a fingerprint, other copies count too."""
        return self._by_key.get(fingerprint) or self._by_key.get(identity, [])


async def find(service: Filter, query: Query, limit: int) -> dict[str, Any]:
    words, earliest = terms(query.q), earliest_kept(service)
    user_of = service.judge.names.user
    query = replace(query, since=max(query.since, earliest), user=user_of(query.user) or "")
    names = [name for word in words if (name := user_of(word))]

    def search(db: sqlite3.Connection) -> Iterator[tuple[Entry, str]]:
        for entry in database.load(db, matching(db, query, words)):
            users = [*entry.mailboxes, *entry.users]
            user = query.user or _named_user(users, names)
            if not user or (user in users and query.verdict in (None, entry.verdicts(user)[0].label)):
                yield entry, user

    def newest(db: sqlite3.Connection) -> tuple[list[tuple[Entry, str]], float | None]:
        return list(islice(search(db), min(limit, MOST_FOUND))), oldest_time(db, earliest)

    found, oldest = await service.recent.ask(newest) if service.settings.recent_verdicts else ([], None)
    return reach(service, oldest) | {"verdicts": await described(service, found)}


def _named_user(users: list[str], words: list[str]) -> str:
    """The one user of a message whom a search names in full, or else by the start of their name."""
    named = set(users).intersection(words) or {user for user in users if user.startswith(tuple(words))}
    return named.pop() if len(named) == 1 else ""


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


async def described(service: Filter, entries: list[tuple[Entry, str]]) -> list[dict[str, Any]]:
    """Each comes with the user who was asked about, or "". `explained` is their verdict, or else a spam one."""
    samples, rows = [entry.sample for entry, _ in entries], []
    taught = await Taught.about(service, [each.identity for each in samples], [each.fingerprint for each in samples])
    for entry, user in entries:
        own = max(entry.verdicts(user), key=lambda each: each.label == "spam")
        envelope = envelope_of(entry, own.user if own is not entry.verdict else entry.user)
        lessons = taught.of(entry.sample.identity, entry.sample.fingerprint)
        case = Case(service.judge, service.judge.recall(entry), own, envelope, lessons, True, entry.shadow)
        why = {"explained": verdict_fields(case.verdict), "reasons": reasons(case), "gist": gist(case)}
        rows.append(_row(entry) | why | {"for_user": user, "lessons": taught.of(entry.sample.identity)})
        await asyncio.sleep(0)  # Scans go in between.
    return rows


def envelope_of(entry: Entry, user: str | None) -> Envelope:
    return Envelope(entry.interface, user or None, entry.envelope_sender, entry.recipients)


def _row(entry: Entry) -> dict[str, Any]:
    return {
        "id": str(entry.id),  # Too large for a JavaScript number.
        "time": entry.time,
        "interface": entry.interface,
        "queue_id": entry.queue_id,
        "message_id": entry.sample.message_id,
        "identity": entry.sample.identity.hex(),
        "envelope_sender": entry.envelope_sender,
        "sender": entry.sender,
        "sender_address": "".join(entry.origin.addresses[-1:]),
        "subject": entry.subject,
        "user": entry.user,
        "recipients": entry.recipients,
        "users": list(entry.mailboxes) or entry.users,
        **verdict_fields(entry.verdict),
        "action": entry.verdict.action,
        "mailboxes": {user: verdict_fields(own) for user, own in entry.mailboxes.items()},
        "others": {name: "spam" if is_spam else "ham" for name, is_spam in entry.others.items()},
        "shadow": entry.shadow,
    }
