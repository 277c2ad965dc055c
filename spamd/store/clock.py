"""Whether the clock can be trusted to say what is old enough to delete."""

from collections.abc import Callable, Iterable
from typing import Any

from spamd.telemetry.log import log

_JUMP_SECONDS = 2 * 86400
_DOUBT_SECONDS = 7 * 86400  # Time for someone to put it right.
_NOTE_SECONDS = 3600


def is_steady(query: Callable[..., Iterable[Any]], now: float) -> bool:
    """False for a week after a jump. Ask at least daily, in a transaction of the SQLite file whose rows expire."""
    query("CREATE TABLE IF NOT EXISTS clock (seen REAL, trusted_from REAL)")
    [(seen, trusted_from)] = query("SELECT total(seen), total(trusted_from) FROM clock")
    if seen and abs(now - seen) > _JUMP_SECONDS:
        trusted_from = now + _DOUBT_SECONDS
        log("clock_jumped", days=round((now - seen) / 86400), outcome="nothing is deleted for its age for a week")
    if abs(now - seen) > _NOTE_SECONDS:
        query("REPLACE INTO clock (rowid, seen, trusted_from) VALUES (1, ?, ?)", (now, trusted_from))
    return bool(now >= trusted_from)
