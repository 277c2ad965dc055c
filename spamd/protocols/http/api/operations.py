"""Every operation, by its name."""

from spamd.protocols.http.api import lessons, scanning, sweep, upkeep, users, verdicts

OPERATIONS = (
    scanning.OPERATIONS
    | sweep.OPERATIONS
    | lessons.OPERATIONS
    | upkeep.OPERATIONS
    | users.OPERATIONS
    | verdicts.OPERATIONS
)
