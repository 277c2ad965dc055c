"""Every operation, by its name."""

from spamd.protocols.http.api import dovecot, lessons, scanning, upkeep, users, verdicts

OPERATIONS = (
    scanning.OPERATIONS
    | dovecot.OPERATIONS
    | lessons.OPERATIONS
    | upkeep.OPERATIONS
    | users.OPERATIONS
    | verdicts.OPERATIONS
)
