"""Find entries by their words, verdict and time, or by the message itself."""

import re
import sqlite3
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from spamd.errors import BadInput
from spamd.mail.text.folding import search_forms
from spamd.record.database import load
from spamd.record.notes import Entry, id_at
from spamd.telemetry.metrics import VERDICTS
from spamd.wording import search_terms

_MOST_TERMS, _LONGEST_QUERY = 50, 2000
_MOST_COPIES = 50  # Of one message that are looked at. A test may send the same one a million times.


class Query(Struct, frozen=True):
    """Entries that meet every condition given."""

    q: str = ""  # Words, and phrases in double quotes.
    user: str = ""  # Only mail to them.
    verdict: Literal["ham", "unsure", "spam"] | None = None
    since: float = 0  # Unix time.
    until: float = float("inf")


def terms(text: str) -> list[str]:
    """The longest come first, since they rule out the most."""
    found = search_terms(text)
    if len(found) > _MOST_TERMS or len(text) > _LONGEST_QUERY:
        raise BadInput(f"Search for at most {_MOST_TERMS} words, of {_LONGEST_QUERY:,} characters in all.")
    return sorted(found, key=len, reverse=True)


def matching(db: sqlite3.Connection, query: Query, words: list[str]) -> Iterator[int]:
    """The ids, newest first. The query's user may have had another verdict, or only be named in the entry."""
    conditions = "id BETWEEN ? AND ? AND instr(labels, ?)"
    values: list[object] = [id_at(query.since), id_at(query.until), query.verdict or ""]
    for forms in map(search_forms, filter(None, [*words, query.user])):
        # GLOB is up to twice as quick as instr(). Only a whole word names a verdict, or "pam" would find all spam.
        is_there = "(words || char(10) || labels) GLOB ?" if forms[0] in VERDICTS else "words GLOB ?"
        conditions += f" AND ({' OR '.join([is_there] * len(forms))})"
        values += ("*{}*".format(re.sub(r"[*?[]", r"[\g<0>]", form)) for form in forms)
    return (row[0] for row in db.execute(f"SELECT id FROM verdicts WHERE {conditions} ORDER BY id DESC", values))


def oldest_time(db: sqlite3.Connection, since: float) -> float | None:
    (first,) = db.execute("SELECT min(id) FROM verdicts WHERE id >= ?", (id_at(since),)).fetchone()
    return first / 1e9 if first else None


def copies(db: sqlite3.Connection, identity: bytes) -> list[Entry]:
    """Each time that this very message was scanned, newest first."""
    rows = db.execute("SELECT id FROM verdicts WHERE identity = ? ORDER BY id DESC LIMIT ?", (identity, _MOST_COPIES))
    return list(load(db, [row[0] for row in rows]))


def delivered_copy(entries: list[Entry], user: str) -> Entry | None:
    """The scan that decided where a user's copy went, rather than somebody's later `spamd check` of it."""

    def fitness(entry: Entry) -> tuple[int, ...]:
        came_as_mail = bool(entry.recipients or entry.queue_id or entry.mailboxes)
        return user in entry.mailboxes, came_as_mail, user in entry.users, entry.id

    return max(entries, key=fitness, default=None)
