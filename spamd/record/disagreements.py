"""Where spamd's recorded verdicts and another filter's part ways."""

import sqlite3
from collections import Counter
from typing import NamedTuple

import msgspec

from spamd.record.database import load
from spamd.record.notes import id_at
from spamd.record.searching import Query

# Of the messages that were scanned more than once, each scan that is not just like an earlier one.
_SCANNED_AGAIN = """
SELECT min(id), json_group_array(id) FROM verdicts
WHERE identity IN (SELECT identity FROM verdicts GROUP BY identity HAVING count(*) > 1)
GROUP BY identity, others, words ORDER BY 1
"""
_COUNTED = "FROM verdicts WHERE id BETWEEN ? AND ? AND id NOT IN (SELECT value FROM json_each(?))"


class Disagreement(NamedTuple):
    id: int
    identity: bytes
    is_spam: bool  # By spamd's verdict.
    shadow: bool


class Tally(NamedTuple):
    filter: str | None
    marks: Counter[str]  # How many messages each filter had marked.
    agreed: int
    unmarked: int  # Left out, since the filter gave them no verdict.
    not_ready: int  # Left out, since spamd gave them none.
    presumed_ham: int  # Unmarked, but counted, since the filter marks only spam.
    disagreements: list[Disagreement]  # Newest first.


def _repeats(db: sqlite3.Connection) -> list[int]:
    """Scans that brought a message to nobody new. A check after teaching is right, but earns spamd no credit."""
    repeats: list[int] = []
    reached: dict[tuple[object, ...], set[str]] = {}
    for first, alike in db.execute(_SCANNED_AGAIN):
        repeats += set(msgspec.json.decode(alike)) - {first}
        for entry in load(db, [first]):
            copy = entry.sample.identity, *sorted(entry.others)
            if copy in reached and reached[copy].issuperset(entry.users):
                repeats.append(first)
            reached.setdefault(copy, set()).update(entry.users)
    return repeats


def tally(db: sqlite3.Connection, query: Query, name: str | None) -> Tally:
    """With no name, the filter that marked the most is taken for the site's."""
    span = id_at(query.since), id_at(query.until), msgspec.json.encode(_repeats(db)).decode()
    sql = f"SELECT others, is_spam, count(*) {_COUNTED} GROUP BY 1, 2"
    groups = [(key, msgspec.json.decode(key), ours, count) for key, ours, count in db.execute(sql, span)]
    marks = sum((Counter(dict.fromkeys(others, count)) for _, others, _, count in groups), Counter[str]())
    name = name or max(marks, key=marks.__getitem__, default=None)
    said: Counter[bool | None] = Counter()
    for _, others, _, count in groups:
        said[others.get(name)] += count
    # As they are installed, Rspamd and Exim mark only spam. A few marks of ham come from senders' own filters.
    unspoken = False if said[True] and said[False] < (said[None] if name == "Rspamd" else said[None] / 10) else None
    agreed = unmarked = not_ready = 0
    disputed = []
    for key, others, ours, count in groups:
        if (theirs := others.get(name, unspoken)) is None:
            unmarked += count
        elif ours is None:
            not_ready += count
        elif ours == theirs:
            agreed += count
        else:
            disputed.append(f"{ours}{key}")
    rows = db.execute(
        f"SELECT id, identity, is_spam, shadow {_COUNTED} "
        f"AND is_spam || others IN ({', '.join('?' * len(disputed))}) ORDER BY id DESC",
        (*span, *disputed),
    )
    return Tally(name, marks, agreed, unmarked, not_ready, said[None] - unmarked, list(map(Disagreement._make, rows)))
