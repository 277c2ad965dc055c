"""Every operation, by its name."""

from spamd.protocols.http.api import dovecot, lessons, lists, scanning, upkeep, users, verdicts

OPERATIONS = (
    scanning.OPERATIONS
    | dovecot.OPERATIONS
    | lessons.OPERATIONS
    | lists.OPERATIONS
    | upkeep.OPERATIONS
    | users.OPERATIONS
    | verdicts.OPERATIONS
)
