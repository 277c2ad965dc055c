"""Where spamd's recorded verdicts and another filter's part ways."""

import sqlite3
from collections import Counter
from typing import NamedTuple

import msgspec

from spamd.record.notes import id_at
from spamd.record.searching import Query

# A message that is checked again after it was taught gets the right verdict, for which spamd deserves no credit.
_IS_NO_REPEAT = """others IS NOT (
    SELECT others FROM verdicts AS earlier WHERE identity = verdicts.identity AND id < verdicts.id
    ORDER BY id DESC LIMIT 1
)"""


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
    disagreements: list[Disagreement]  # Newest first.


def tally(db: sqlite3.Connection, query: Query, name: str | None) -> Tally:
    """With no name, the site's filter is the one that marked the most: senders' own filters leave marks too."""
    span = id_at(query.since), id_at(query.until)
    sql = "SELECT others, is_spam, count(*) FROM verdicts WHERE id BETWEEN ? AND ? GROUP BY 1, 2"
    groups = [(key, msgspec.json.decode(key), ours, count) for key, ours, count in db.execute(sql, span)]
    marks = sum((Counter(dict.fromkeys(others, count)) for _, others, _, count in groups), Counter[str]())
    name = name or max(marks, key=marks.__getitem__, default=None)
    said: Counter[bool | None] = Counter()
    for _, others, _, count in groups:
        said[others.get(name)] += count
    # As it is installed, Rspamd marks only spam.
    unspoken = False if name == "Rspamd" and said[True] and said[False] < said[None] else None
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
        "SELECT id, identity, is_spam, shadow FROM verdicts WHERE id BETWEEN ? AND ? "
        f"AND is_spam || others IN ({', '.join('?' * len(disputed))}) AND {_IS_NO_REPEAT} ORDER BY id DESC",
        (*span, *disputed),
    )
    return Tally(name, marks, agreed, unmarked, not_ready, list(map(Disagreement._make, rows)))
