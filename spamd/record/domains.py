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

COUNTS = ("mail", "spam", "lost_ham", "missed_spam")
_KEPT = timedelta(days=62)
Days = dict[date, dict[str, dict[str, int]]]  # Then by domain, and by what is counted.


def month_of(day: date, settings: Settings) -> dict[str, dict[str, int]]:
    """Bring the counts up to date, and add up that day's month."""
    file = Path(settings.state_dir, "domains.json")
    days: Days = {}
    with as_owner_of(file.parent):
        with suppress(FileNotFoundError, msgspec.DecodeError):
            days = msgspec.json.decode(file.read_bytes(), type=Days)
        with database.visiting(database.record_path(settings)) as db:
            counted = _count(db)
        # Corrections come late, so each day is counted again, until it starts to leave the record.
        for each, domains in counted.items():
            if _mail(domains) >= _mail(days.get(each, {})):
                days[each] = domains
        with replacing(file) as draft:
            draft.write_bytes(msgspec.json.encode({each: days[each] for each in days if each > day - _KEPT}))
    month: dict[str, Counter[str]] = defaultdict(Counter)
    for each in filter(lambda each: (each.year, each.month) == (day.year, day.month), days):
        for domain, counts in days[each].items():
            month[domain].update(counts)
    return {domain: {name: month[domain][name] for name in COUNTS} for domain in sorted(month)}


def _mail(domains: dict[str, dict[str, int]]) -> int:
    return sum(counts["mail"] for counts in domains.values())


def _count(db: sqlite3.Connection) -> Days:
    days: Days = defaultdict(lambda: defaultdict(Counter))
    corrections = defaultdict(list)
    for identity, teacher, kind in db.execute("SELECT identity, teacher, kind FROM corrections"):
        corrections[identity].append((teacher, kind))
    for entry in database.load(db, list(matching(db, Query(), []))):
        domains = {user: _domain(user, entry) for user in entry.mailboxes or entry.users}
        found = {(domain, "mail") for domain in domains.values()}
        found |= {(domains[user], "spam") for user in domains if entry.verdicts(user)[0].is_spam}
        for teacher, kind in corrections.pop(entry.sample.identity, []) if domains else []:
            found |= {(domains[user], kind) for user in domains if user == teacher or teacher not in domains}
        for domain, name in found:
            days[date.fromtimestamp(entry.time)][domain][name] += 1
    return days


def _domain(user: str, entry: Entry) -> str:
    """A login that has no domain takes that of the address which its mail was sent to."""
    addresses = sorted(map(str.lower, entry.recipients), key=lambda address: not address.startswith(user))
    return next((name.strip("<>").rpartition("@")[2] for name in (user, *addresses) if "@" in name), "(none)")
