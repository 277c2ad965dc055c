"""Write the workers' notes down, a batch to a commit, and keep the record within its days and its room."""

import shutil
import sqlite3
from bisect import insort
from contextlib import closing, suppress
from itertools import islice, takewhile

from spamd.errors import ConfigError
from spamd.record import database
from spamd.record.corrections import weigh_report
from spamd.record.notes import Entry, Note, Report, UserChange, id_at
from spamd.record.searching import copies, delivered_copy
from spamd.record.users import replace_user
from spamd.settings.schema import Settings
from spamd.store import clock
from spamd.store.sqlite import is_damage
from spamd.telemetry import metrics
from spamd.telemetry.log import log

_DAY = 86400
_CORRECTION_DAYS = 7  # As far back as the status looks.
_SHARE_OF_DISK = 0.25  # Of what the record and the free space come to. The mail queue may be on the same disk.
_MOST_REMOVED = 5000  # In one round, so that new notes never wait long.
_MOST_PAGES_RETURNED = 2000
_UPKEEP_SECONDS = 60
_DELIVERY_SECONDS = 5 * _DAY  # As long as Postfix keeps trying.


class Recorder:
    """Nothing here raises for the disk's sake: what cannot be written is counted and dropped."""

    def __init__(self, settings: Settings) -> None:
        self._db: sqlite3.Connection | None = None
        self._trouble, self._is_clock_steady = "", False
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        if self._db and settings.recent_verdicts != self._settings.recent_verdicts:
            self.close()
        self._settings: Settings = settings
        self._path, self._tidied_at = database.record_path(settings), 0.0

    def write(self, notes: list[Note], now: float) -> None:
        is_tidying_due = abs(now - self._tidied_at) >= _UPKEEP_SECONDS
        if not (notes or is_tidying_due):
            return
        if is_tidying_due:
            self._tidied_at = now
        try:
            db = self._opened()
            try:
                if is_tidying_due:
                    with db:
                        self._is_clock_steady = clock.is_steady(db.execute, now)
                self._add(db, notes, now)
            finally:  # On a full disk, this makes room for the next.
                self._trim(db, now)
            if is_tidying_due:
                self._tidy(db, now)
            self._trouble = ""
        except (sqlite3.Error, OSError, ConfigError) as error:
            self._fail(error)

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _opened(self) -> sqlite3.Connection:
        is_kept = self._settings.recent_verdicts
        if is_kept and not self._path.exists():
            self.close()
        if not self._db:
            if not (is_kept and self._path.exists()):
                database.remove(self._path)
            self._db = database.open_to_write(self._path if is_kept else None)
        return self._db

    def _add(self, db: sqlite3.Connection, notes: list[Note], now: float) -> None:
        entries = [note for note in notes if isinstance(note, Entry)] if self._settings.recent_verdicts else []
        with db:
            database.save(db, [entry for entry in entries if not entry.mailboxes])
            database.save(db, _joined(db, [entry for entry in entries if entry.mailboxes]))
            for note in notes:
                if isinstance(note, Report):
                    weigh_report(db, note, now)
                elif isinstance(note, UserChange):
                    replace_user(db, note)
        if any(isinstance(note, UserChange) and not note.ids for note in notes):
            database.erase_log(db, patience_seconds=5)

    def _trim(self, db: sqlite3.Connection, now: float) -> None:
        page, pages, spare = (
            db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_size", "page_count", "freelist_count")
        )
        room = _SHARE_OF_DISK * (page * pages + shutil.disk_usage(self._path.parent).free)
        excess = page * (pages - spare) - min(room, self._settings.recent_max_bytes)
        expiry, doomed = id_at(now - self._settings.recent_days * _DAY) if self._is_clock_steady else 0, []
        with closing(db.execute("SELECT id, length(entry) FROM entries ORDER BY id")) as oldest:
            for entry_id, size in islice(oldest, _MOST_REMOVED):
                if entry_id >= expiry and excess <= 0:
                    break
                doomed.append(entry_id)
                excess -= size
        if doomed:
            with db:
                database.delete(db, 0, doomed[-1])
        if is_slack := spare > pages // 10:
            db.executescript(f"PRAGMA incremental_vacuum({_MOST_PAGES_RETURNED})")
        if is_slack or len(doomed) == _MOST_REMOVED:
            self._tidied_at = 0.0  # There may be more to do in the next round.

    def _tidy(self, db: sqlite3.Connection, now: float) -> None:
        with db:
            days = max(_CORRECTION_DAYS, self._settings.recent_days)
            db.execute("DELETE FROM corrections WHERE time < ?", (now - days * _DAY if self._is_clock_steady else 0,))
        database.erase_log(db, patience_seconds=0)

    def _fail(self, error: Exception) -> None:
        metrics.errors.add("record")
        self.close()
        if is_damaged := is_damage(error):
            with suppress(OSError):
                database.remove(self._path)
        if self._trouble != str(error):  # Once, rather than every round of an outage.
            self._trouble = str(error)
            outcome = "the record starts afresh" if is_damaged else "verdicts are not kept meanwhile"
            log("record_failed", file=self._path, cause=error, outcome=outcome)


def _joined(db: sqlite3.Connection, deliveries: list[Entry]) -> list[Entry]:
    """The entries that these change or add. Each is read and written once, however many mailboxes join it."""
    known: dict[bytes, list[Entry]] = {}
    changed: dict[int, Entry] = {}
    for delivery in deliveries:
        if (identity := delivery.sample.identity) not in known:
            known[identity] = copies(db, identity)
        if (entry := _join(known[identity], delivery)) is delivery:
            insort(known[identity], entry, key=lambda each: -each.id)
        changed[entry.id] = entry
    return list(changed.values())


def _join(known: list[Entry], delivery: Entry) -> Entry:
    """Add a mailbox's verdict to the scan that the message had on its way in, if it had one."""
    scans = [entry for entry in known if 0 <= delivery.time - entry.time < _DELIVERY_SECONDS]
    user = "".join(delivery.mailboxes)
    # A message that was sent again has a scan of its own, which this mailbox has yet to join.
    resent = takewhile(lambda entry: user not in entry.mailboxes, scans)
    scan = delivered_copy([entry for entry in resent if entry.recipients] or scans, user) or delivery
    scan.mailboxes |= delivery.mailboxes
    scan.others |= delivery.others  # A filter may stand between us and the mailbox.
    return scan
