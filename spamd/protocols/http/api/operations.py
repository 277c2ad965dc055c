"""Every operation, by its name."""

from spamd.protocols.http.api import lessons, scanning, sweep, upkeep, verdicts

OPERATIONS = scanning.OPERATIONS | sweep.OPERATIONS | lessons.OPERATIONS | upkeep.OPERATIONS | verdicts.OPERATIONS
