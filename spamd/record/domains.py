"""Count each domain's mail, spam and corrections by the day, and keep the counts for longer than the record lasts."""

import sqlite3
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import msgspec

from spamd.private_files import as_owner_of, replacing
from spamd.record import database
from spamd.record.notes import Entry
from spamd.record.searching import Query, matching
from spamd.settings.schema import Settings

_COUNTS = ("mail", "spam", "lost_ham", "missed_spam")
_KEPT = timedelta(days=62)
Figures = Counter[tuple[date, str, str]]  # By day, domain and what is counted.


def month_of(day: date, settings: Settings) -> dict[str, dict[str, int]]:
    """Bring the counts up to date, and add up that day's month."""
    file, saved = Path(settings.state_dir, "domains.json"), []
    with as_owner_of(file.parent):
        with suppress(FileNotFoundError, msgspec.DecodeError):
            saved = msgspec.json.decode(file.read_bytes(), type=list[tuple[tuple[date, str, str], int]])
        with database.visiting(database.record_path(settings)) as db:
            figures = _count(db)
        # Corrections come late, so each day is counted afresh until it starts to leave the record.
        oldest = min((key[0] for key in figures), default=date.max)
        figures |= Counter({key: count for key, count in saved if day - _KEPT < key[0] <= oldest})
        with replacing(file) as draft:
            draft.write_bytes(msgspec.json.encode(list(figures.items())))
    month: dict[str, dict[str, int]] = {}
    for (each, domain, name), count in figures.items():
        if each.replace(day=1) == day.replace(day=1):
            month.setdefault(domain, dict.fromkeys(_COUNTS, 0))[name] += count
    return dict(sorted(month.items()))


def _count(db: sqlite3.Connection) -> Figures:
    figures: Figures = Counter()
    corrections = defaultdict(list)
    for identity, teacher, kind in db.execute("SELECT identity, teacher, kind FROM corrections"):
        corrections[identity].append((teacher, kind))
    for entry in database.load(db, list(matching(db, Query(), []))):
        domains = {user: _domain(user, entry) for user in entry.mailboxes or entry.users}
        found = {(domain, "mail") for domain in domains.values()}
        found |= {(domains[user], "spam") for user in domains if entry.verdicts(user)[0].is_spam}
        for teacher, kind in corrections.pop(entry.sample.identity, []) if domains else []:
            found |= {(domains[user], kind) for user in domains if user == teacher or teacher not in domains}
        figures.update((date.fromtimestamp(entry.time), domain, name) for domain, name in found)
    return figures


def _domain(user: str, entry: Entry) -> str:
    """A login that has no domain takes that of the address which its mail was sent to."""
    addresses = sorted(map(str.lower, entry.recipients), key=lambda address: not address.startswith(user))
    return next((name.strip("<>").rpartition("@")[2] for name in (user, *addresses) if "@" in name), "(none)")
