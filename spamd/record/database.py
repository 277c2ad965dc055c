"""The record's file, and how an entry lies in it."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from spamd.errors import ConfigError, StoreDamaged
from spamd.mail.text.folding import search_forms
from spamd.record.notes import Entry
from spamd.settings.schema import Settings
from spamd.store.sqlite import is_damage, unavailable
from spamd.telemetry.log import log
from spamd.wording import readable_domains

FORMAT = 1  # Of the tables, and of the structs in `entries`.
# Searches read `verdicts` from end to end, so it is narrow. A text index would cost every scan more than all the rest.
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY, identity BLOB, labels TEXT, is_spam INTEGER, shadow INTEGER, others TEXT, words TEXT
);
CREATE INDEX verdicts_by_identity ON verdicts (identity);
CREATE TABLE entries (id INTEGER PRIMARY KEY, entry BLOB);
CREATE TABLE corrections (identity BLOB, teacher TEXT, kind TEXT, time REAL, PRIMARY KEY (identity, teacher));
CREATE TABLE user_changes (moment INTEGER PRIMARY KEY);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# NORMAL may lose the last moments in a power cut, but never the file.
_PRAGMAS = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Entry).decode


def record_path(settings: Settings) -> Path:
    return Path(settings.state_dir, "verdicts.db")


def open_to_write(path: Path | None) -> sqlite3.Connection:
    """For the recorder, which alone creates the file. With no path, the tables are in memory."""
    db = sqlite3.connect(path or ":memory:")
    try:
        db.executescript(_PRAGMAS if _has_tables(db) else _SCHEMA + _PRAGMAS)
        db.executescript("PRAGMA wal_autocheckpoint = 500; PRAGMA journal_size_limit = 16777216;")
    except (sqlite3.Error, ConfigError):
        db.close()
        raise
    return db


@contextmanager
def visiting(path: Path) -> Iterator[sqlite3.Connection]:
    """For one question: only the recorder writes. A record that is not there yet is an empty one."""
    try:
        if path.exists():
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=30)) as db:
                if _has_tables(db):
                    db.executescript("PRAGMA query_only = ON; PRAGMA temp_store = MEMORY;")
                    yield db
                    return
        with closing(open_to_write(None)) as db:
            yield db
    except sqlite3.Error as error:
        if is_damage(error):
            raise StoreDamaged(f"{path} is damaged ({error}). Delete it: it holds verdicts, but no lessons.") from None
        raise unavailable(path, error) from None


def remove(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def erase_log(db: sqlite3.Connection, patience_seconds: int) -> None:
    """Empty the write-ahead log, which still holds deleted entries, unless a search keeps reading it."""
    (usual,) = db.execute("PRAGMA busy_timeout").fetchone()
    for pragma in (f"busy_timeout = {patience_seconds * 1000}", "wal_checkpoint(TRUNCATE)", f"busy_timeout = {usual}"):
        db.executescript(f"PRAGMA {pragma}")


def _has_tables(db: sqlite3.Connection) -> bool:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise ConfigError(
            f"The record of verdicts has format {version}, and this spamd reads up to {FORMAT}. "
            "Upgrade spamd, or delete verdicts.db in state_dir."
        )
    return bool(version)


def save(db: sqlite3.Connection, entries: list[Entry]) -> None:
    db.executemany("REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?)", map(_narrow_row, entries))
    db.executemany("REPLACE INTO entries VALUES (?, ?)", ((entry.id, _encode(entry)) for entry in entries))


def _narrow_row(entry: Entry) -> tuple[object, ...]:
    labels = " ".join({verdict.label for verdict in (entry.verdict, *entry.mailboxes.values())})
    names = {entry.user, entry.envelope_sender, *entry.recipients, *entry.users, *entry.mailboxes}
    fields = [entry.subject, entry.sender, entry.sample.message_id, entry.queue_id, *names]
    words = "\n".join(search_forms("\n".join(fields)))
    if "xn--" in words:  # People search for an international domain as they read it.
        words = "\n".join([words, *search_forms(readable_domains(words))])
    others = msgspec.json.encode(entry.others, order="sorted").decode() if entry.others else "{}"
    return entry.id, entry.sample.identity, labels, entry.verdict.is_spam, entry.shadow, others, words


def load(db: sqlite3.Connection, ids: Iterable[int]) -> Iterator[Entry]:
    for wanted in ids:
        for (encoded,) in db.execute("SELECT entry FROM entries WHERE id = ?", (wanted,)).fetchall():
            try:
                yield _decode(encoded)
            except (msgspec.DecodeError, UnicodeDecodeError, TypeError) as error:
                log("record_failed", entry=wanted, cause=error, outcome="this damaged verdict is left out")


def delete(db: sqlite3.Connection, first: int, last: int) -> None:
    for table in ("verdicts", "entries"):
        db.execute(f"DELETE FROM {table} WHERE id BETWEEN ? AND ?", (first, last))
