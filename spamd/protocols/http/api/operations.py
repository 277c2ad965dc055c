"""Every operation, by its name."""

from spamd.protocols.http.api import lessons, scanning, upkeep, verdicts

OPERATIONS = scanning.OPERATIONS | lessons.OPERATIONS | upkeep.OPERATIONS | verdicts.OPERATIONS
