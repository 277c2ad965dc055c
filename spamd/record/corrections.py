"""Count the reports that contradict the verdict which the mail got. A report that is put right is taken back."""

import sqlite3

from spamd.record.database import load
from spamd.record.notes import Report
from spamd.record.searching import copies, delivered_copy
from spamd.telemetry import metrics, timeline

_KINDS = {"ham": "lost_ham", "spam": "missed_spam"}
_WEEK_SECONDS = 7 * 86400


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
            timeline.count_mistake(*earlier, now, -1)
    elif kind and not earlier:
        scanned, called_spam = _verdicts_given(db, report, now)
        if (report.label != "spam") in called_spam:
            row = report.identity, report.teacher, kind, counted_at.get(kind, scanned)
            db.execute("INSERT INTO corrections VALUES (?, ?, ?, ?)", row)
            if kind not in counted_at:
                metrics.corrections.add(kind)
                timeline.count_mistake(kind, scanned, now, 1)


def _verdicts_given(db: sqlite3.Connection, report: Report, now: float) -> tuple[float, list[bool | None]]:
    """When the message was scanned, and whether each of the teacher's copies was called spam."""
    entries = list(load(db, [report.entry_id])) if report.entry_id else copies(db, report.identity)
    if entry := delivered_copy(entries, report.teacher):
        return min(entry.time, now), [verdict.is_spam for verdict in entry.verdicts(report.teacher)]
    # Mail that a whole record lacks was not scanned lately, so it must stay out of the last week's figures.
    return now - _WEEK_SECONDS * report.is_record_whole, [report.is_spam_now]
