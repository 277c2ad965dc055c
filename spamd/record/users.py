"""Rename or erase a user throughout the record. A worker finds their entries, and the recorder changes them."""

import sqlite3
import time
from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace

from spamd.record import database
from spamd.record.notes import Entry, UserChange
from spamd.record.searching import Query, matching
from spamd.store.journal import chunks
from spamd.verdict import Verdict

_CACHED_NAMES = 4096


def is_made(db: sqlite3.Connection, change: UserChange) -> bool:
    return bool(db.execute("SELECT 1 FROM user_changes WHERE moment = ?", (change.moment,)).fetchall())


def in_steps(db: sqlite3.Connection, change: UserChange, user_of: Callable[[str], str | None]) -> list[UserChange]:
    """Each is too short to hold up the recorder. A change is made only once, or two users who swap would swap back."""
    if is_made(db, change):
        return []
    old, steps = change.old, []
    since_then = range(change.moment, time.time_ns())  # Not those that a wrong clock dated in the future.
    candidates = {*matching(db, Query(), [old]), *(() if change.new else _under_other_names(db, old, user_of))}
    for ids in chunks(found for found in sorted(candidates) if found not in since_then):
        step = UserChange(time.time_ns(), old, change.new)
        for entry in database.load(db, ids):
            step.addresses |= {name for name in (entry.envelope_sender, *entry.recipients) if user_of(name) == old}
            if old in entry.users or old in entry.mailboxes or _is_outgoing(entry, step):
                step.ids.append(entry.id)
        steps.append(step)
    return [*(step for step in steps if step.ids), change]


def replace_user(db: sqlite3.Connection, change: UserChange) -> None:
    for entry in database.load(db, change.ids):
        is_outgoing = _is_outgoing(entry, change)
        if change.new:
            _rename(entry, change.old, change.new)
        else:
            _erase(entry, change.old, change.addresses)
        if (entry.users or entry.mailboxes) and not is_outgoing:
            database.save(db, [entry])
        else:
            database.delete(db, entry.id, entry.id)
    if change.new:
        db.execute("UPDATE OR REPLACE corrections SET teacher = ? WHERE teacher = ?", (change.new, change.old))
    else:
        db.execute("DELETE FROM corrections WHERE teacher = ?", (change.old,))
    db.execute("INSERT OR IGNORE INTO user_changes VALUES (?)", (change.moment,))


def _is_outgoing(entry: Entry, change: UserChange) -> bool:
    """Whether the user who is erased sent it, and it reached no mailbox here."""
    return not (change.new or entry.mailboxes) and entry.envelope_sender in change.addresses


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


def _erase(entry: Entry, old: str, addresses: set[str]) -> None:
    """Mail that others got too stays, as theirs."""
    entry.verdict = _reassigned(entry.verdict, old, None)
    had_one_address = len(entry.users) == 1
    entry.users = [user for user in entry.users if user != old]
    entry.recipients = [address for address in entry.recipients if address not in addresses]
    entry.user = entry.user if entry.users else ""
    if entry.mailboxes.pop(old, None) and not entry.mailboxes and had_one_address:
        entry.users = []  # It was an alias of theirs.
