"""What SQLite's errors mean, for the journal and the record of verdicts alike."""

import sqlite3

from spamd.errors import TryLater


def code_of(error: Exception) -> int | None:
    code: int | None = getattr(error, "sqlite_errorcode", None)
    return code and code & 0xFF


def is_damage(error: Exception) -> bool:
    if (code := code_of(error)) is None:  # These two then come from decoding text that is no longer text.
        return isinstance(error, sqlite3.OperationalError | UnicodeDecodeError)
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def unavailable(file: object, error: Exception) -> TryLater:
    return TryLater(f"{file}: {error}. Check the free space and permissions there.")
