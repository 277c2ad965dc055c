"""All that the store holds about each user: count it, move it to another name, or erase it."""

from collections import Counter, defaultdict

from msgspec import Struct
from msgspec.structs import replace

from spamd.learning.writer import Writer
from spamd.store.lesson import SITE
from spamd.store.listing import memo

_LESSONS_PER_RENAME = 5000  # Their tokens are all in memory at once.
_LIST_FIELDS = {"allow": "entries", "deny": "entries", "correspondents": "correspondents", "sent": "sent"}


class Holdings(Struct):
    reports: int = 0
    observations: int = 0
    entries: int = 0  # On allow and deny lists.
    correspondents: int = 0
    sent: int = 0


def holdings(writer: Writer) -> dict[str, Holdings]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (teacher, kind), size in Counter((x.teacher, x.kind) for x in writer.lessons.by_id.values()).items():
        counts[teacher][f"{kind}s"] += size
    for (list_name, owner), size in writer.lists.sizes().items():
        if owner != SITE:
            counts[owner][_LIST_FIELDS[list_name]] += size
    return {name: Holdings(**counts[name]) for name in sorted(counts) if name != SITE}


def erase(writer: Writer, name: str) -> None:
    """The memos keep a sweep from learning it all again, from their mailbox and their Sent folder."""
    writer.withdraw([lesson for lesson in writer.lessons.by_id.values() if lesson.teacher == name])
    writer.lists.drop(listings := writer.lists.of_owner(name))
    writer.lists.add(memo(writer.model.key, "erased", name, each.value) for each in listings if each.expires)


def rename(writer: Writer, old: str, new: str) -> bool:
    """Return whether it is finished. Lessons keep their ids and weights, and join any that the new name has."""
    lessons = [lesson for lesson in writer.lessons.by_id.values() if lesson.teacher == old]
    moved = lessons[:_LESSONS_PER_RENAME]
    records = [(replace(lesson, teacher=new), tokens) for lesson, tokens in writer.records([x.id for x in moved])]
    writer.apply([], moved)
    writer.apply(records, [])
    writer.lists.drop(listings := writer.lists.of_owner(old))
    writer.lists.add(replace(listing, owner=new) for listing in listings)
    return len(moved) == len(lessons)
