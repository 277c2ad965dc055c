"""Count the reports that contradict the verdict which the mail got. A report that is put right is taken back."""

import sqlite3

from spamd.record.database import load
from spamd.record.notes import Report
from spamd.record.searching import copies, delivered_copy
from spamd.telemetry import metrics, timeline

_KINDS = {"ham": "lost_ham", "spam": "missed_spam"}


def weigh_report(db: sqlite3.Connection, report: Report, now: float) -> None:
    """A message is one mistake, however many people report it."""
    rows = db.execute("SELECT teacher, kind, time FROM corrections WHERE identity = ?", (report.identity,)).fetchall()
    counted_at = {kind: time for teacher, kind, time in rows if teacher != report.teacher}
    earlier = next(((kind, time) for teacher, kind, time in rows if teacher == report.teacher), None)
    kind = _KINDS[report.label] if report.label else None
    if earlier and earlier[0] != kind:
        db.execute("DELETE FROM corrections WHERE identity = ? AND teacher = ?", (report.identity, report.teacher))
        if earlier[0] not in counted_at:
            metrics.corrections_withdrawn.add(earlier[0])
            timeline.take_back(*earlier, now)
    elif kind and not earlier and (report.label != "spam") in _called_spam(db, report):
        row = report.identity, report.teacher, kind, counted_at.get(kind, now)
        db.execute("INSERT INTO corrections VALUES (?, ?, ?, ?)", row)
        if kind not in counted_at:
            metrics.corrections.add(kind)


def _called_spam(db: sqlite3.Connection, report: Report) -> list[bool | None]:
    entries = list(load(db, [report.entry_id])) if report.entry_id else copies(db, report.identity)
    if entry := delivered_copy(entries, report.teacher):
        return [verdict.is_spam for verdict in entry.verdicts(report.teacher)]
    return [report.is_spam_now]
