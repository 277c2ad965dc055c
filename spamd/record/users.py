"""Rename or erase a user throughout the record."""

import sqlite3
import time
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from spamd.record import database
from spamd.record.notes import Entry
from spamd.record.searching import Query, matching
from spamd.verdict import Verdict

_ROWS_PER_COMMIT = 500  # The recorder waits meanwhile.
_CACHED_NAMES = 4096


class UserChange(NamedTuple):
    moment: int  # Unix time in nanoseconds. Later verdicts are left alone, since the name may be in use again.
    old: str
    new: str  # Empty to erase.


def replace_user(db: sqlite3.Connection, change: UserChange, user_of: Callable[[str], str | None]) -> int:
    """Return how many verdicts were theirs. Each change is made only once, or two users who swap would swap back."""
    moment, old, new = change
    if db.execute("SELECT 1 FROM user_changes WHERE moment = ?", (moment,)).fetchall():
        return 0
    since_then = range(moment, time.time_ns())  # Not those that a wrong clock dated in the future.
    candidates = {*matching(db, Query(), [old]), *(() if new else _under_other_names(db, old, user_of))}
    ids, changed = [found for found in sorted(candidates) if found not in since_then], 0
    for start in range(0, len(ids), _ROWS_PER_COMMIT):
        with db:
            db.execute("BEGIN IMMEDIATE")
            for entry in database.load(db, ids[start : start + _ROWS_PER_COMMIT]):
                if not (new or entry.mailboxes) and user_of(entry.envelope_sender) == old:
                    changed += 1  # They sent it, and it reached no mailbox here.
                    database.delete(db, entry.id, entry.id)
                elif old in entry.users or old in entry.mailboxes:
                    changed += 1
                    if new:
                        _rename(entry, old, new)
                    else:
                        _erase(entry, old, user_of)
                    if entry.users or entry.mailboxes:
                        database.save(db, [entry])
                    else:
                        database.delete(db, entry.id, entry.id)
    with db:
        if new:
            db.execute("UPDATE OR REPLACE corrections SET teacher = ? WHERE teacher = ?", (new, old))
        else:
            db.execute("DELETE FROM corrections WHERE teacher = ?", (old,))
        db.execute("INSERT OR IGNORE INTO user_changes VALUES (?)", (moment,))
    database.erase_log(db, patience_seconds=5)
    return changed


def _under_other_names(db: sqlite3.Connection, user: str, user_of: Callable[[str], str | None]) -> list[int]:
    """Mail that they sent from an alias or a tagged address does not have their name among its words."""
    user_of = lru_cache(_CACHED_NAMES)(user_of)
    rows = db.execute("SELECT id, words FROM verdicts")
    return [found for found, words in rows if user in map(user_of, words.split("\n"))]


def _reassigned(verdict: Verdict, old: str, new: str | None) -> Verdict:
    return replace(verdict, user=new) if verdict.user == old else verdict


def _rename(entry: Entry, old: str, new: str) -> None:
    """The recipients stay, since those are the addresses that the mail was sent to."""
    entry.verdict = _reassigned(entry.verdict, old, new)
    entry.users = list(dict.fromkeys(new if user == old else user for user in entry.users))
    entry.mailboxes = {
        new if user == old else user: _reassigned(own, old, new) for user, own in entry.mailboxes.items()
    }
    if entry.user and entry.users == [new]:
        entry.user = new


def _erase(entry: Entry, old: str, user_of: Callable[[str], str | None]) -> None:
    """Mail that others got too stays, as theirs."""
    entry.verdict = _reassigned(entry.verdict, old, None)
    had_one_address = len(entry.users) == 1
    entry.users = [user for user in entry.users if user != old]
    entry.recipients = [address for address in entry.recipients if user_of(address) != old]
    entry.user = entry.user if entry.users else ""
    if entry.mailboxes.pop(old, None) and not entry.mailboxes and had_one_address:
        entry.users = []  # It was an alias of theirs.
