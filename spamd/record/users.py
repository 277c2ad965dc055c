"""Rename or erase a user throughout the record."""

import sqlite3
from collections.abc import Callable

from spamd.record import database
from spamd.record.notes import Entry
from spamd.record.searching import Query, matching

_ROWS_PER_COMMIT = 500  # The recorder waits meanwhile.


def replace_user(db: sqlite3.Connection, old: str, new: str | None, user_of: Callable[[str], str | None]) -> int:
    """Give a user's verdicts to `new`, or with None erase them. Return how many there were."""
    ids, changed = matching(db, Query(), [old]), 0
    for start in range(0, len(ids), _ROWS_PER_COMMIT):
        with db:
            db.execute("BEGIN IMMEDIATE")
            for entry in database.load(db, ids[start : start + _ROWS_PER_COMMIT]):
                if old in entry.users or old in entry.mailboxes:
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
    database.erase_log(db, patience_seconds=5)
    return changed


def _rename(entry: Entry, old: str, new: str) -> None:
    """The recipients stay, since those are the addresses that the mail was sent to."""
    for decision in (entry.decision, *entry.mailboxes.values()):
        decision.user = new if decision.user == old else decision.user
    entry.users = list(dict.fromkeys(new if user == old else user for user in entry.users))
    entry.mailboxes = {new if user == old else user: decision for user, decision in entry.mailboxes.items()}
    if entry.user and entry.users == [new]:
        entry.user = new


def _erase(entry: Entry, old: str, user_of: Callable[[str], str | None]) -> None:
    """Mail that others got too stays, as theirs."""
    entry.decision.user = None if entry.decision.user == old else entry.decision.user
    had_one_address = len(entry.users) == 1
    entry.users = [user for user in entry.users if user != old]
    entry.recipients = [address for address in entry.recipients if user_of(address) != old]
    entry.user = entry.user if entry.users else ""
    if entry.mailboxes.pop(old, None) and not entry.mailboxes and had_one_address:
        entry.users = []  # It was an alias of theirs.
