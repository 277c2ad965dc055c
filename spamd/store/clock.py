"""Whether the clock can be trusted to say what is old enough to delete."""

from contextlib import suppress
from pathlib import Path

from spamd.private_files import replacing
from spamd.telemetry.log import log

_JUMP_SECONDS = 2 * 86400
_DOUBT_SECONDS = 7 * 86400  # Time for someone to put it right.
_NOTE_SECONDS = 3600


def is_steady(note: Path, now: float) -> bool:
    """False for a week after a jump. Ask at least daily. `note` keeps the last reading over a restart."""
    seen = trusted_from = 0.0
    with suppress(OSError, ValueError):
        seen, trusted_from = map(float, note.read_text().split())
    if seen and abs(now - seen) > _JUMP_SECONDS:
        trusted_from = now + _DOUBT_SECONDS
        log("clock_jumped", days=round((now - seen) / 86400), outcome="nothing is deleted for its age for a week")
    if abs(now - seen) > _NOTE_SECONDS:
        with suppress(OSError), replacing(note) as draft:
            draft.write_text(f"{now} {trusted_from}")
    return now >= trusted_from
