"""Every series that the daemon exports, in memory that forked processes share.

Each process writes only its own row, so no lock is needed. A restarted worker takes over its
predecessor's row, so totals never fall. A series is the sum of its column.
"""

import mmap
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

ROWS = 72
COLUMNS = 512
MOST_LAG_SECONDS = 30  # How far a healthy node may be behind the shared journal.
_UNHEALTHY_SECONDS = 10  # After a worker has had to turn mail away.

_table = memoryview(mmap.mmap(-1, ROWS * COLUMNS * 8)).cast("d")
_row = _table[:COLUMNS]
_unhealthy_until = memoryview(mmap.mmap(-1, 8)).cast("d")
registry: list["Metric"] = []


def claim_row(index: int) -> None:
    """Make this process the only writer of a row. The supervisor keeps row 0."""
    global _row
    _row = _table[index * COLUMNS : (index + 1) * COLUMNS]


def note_turned_away() -> None:
    _unhealthy_until[0] = time.monotonic() + _UNHEALTHY_SECONDS


def is_turning_mail_away() -> bool:
    return time.monotonic() < _unhealthy_until[0]


def _total(column: int) -> float:
    return sum(_table[column::COLUMNS])


class Metric:
    """Every label value is declared here, so each series exists at zero and none is unbounded."""

    def __init__(self, name: str, meaning: str, width: int = 1, /, **labels: Sequence[str]) -> None:
        self.name, self.meaning, self.labels = name, meaning, tuple(labels)
        start = registry[-1].end if registry else 0
        self.columns = {values: start + i * width for i, values in enumerate(product(*labels.values()))}
        self.end: int = start + len(self.columns) * width
        assert self.end <= COLUMNS, "raise COLUMNS"
        registry.append(self)

    def value(self, *labels: str) -> float:
        return _total(self.columns[labels])


class Counter(Metric):
    def add(self, *labels: str, amount: float = 1) -> None:
        _row[self.columns[labels]] += amount

    def totals(self, label: str) -> dict[str, int]:
        """The count for each value of one label, summed over the other labels."""
        position, totals = self.labels.index(label), defaultdict[str, int](int)
        for values, column in self.columns.items():
            totals[values[position]] += int(_total(column))
        return dict(totals)


class Gauge(Metric):
    """Summed over processes like the rest, so a site-wide figure must have one writer."""

    def set(self, value: float, *labels: str) -> None:
        _row[self.columns[labels]] = value

    def set_for_all(self, value: int, *labels: str) -> None:
        """For a figure that seldom changes, which any process may then write."""
        _row[self.columns[labels]] += value - self.value(*labels)


class Histogram(Metric):
    """One column for each upper bound, one for the rest, and one for the sum."""

    def __init__(self, name: str, meaning: str, bounds: Sequence[float]) -> None:
        super().__init__(name, meaning, len(bounds) + 2)
        self.bounds, self._start = tuple(bounds), self.columns[()]

    def observe(self, value: float) -> None:
        _row[self._start + bisect_left(self.bounds, value)] += 1
        _row[self.end - 1] += value

    def counts(self) -> list[float]:
        return [_total(column) for column in range(self._start, self.end - 1)]

    def sum(self) -> float:
        return _total(self.end - 1)


INTERFACES = ("socket", "spamc", "milter", "http", "smtp", "lmtp")
LABELS = ("ham", "spam")
VERDICTS = ("ham", "unsure", "spam")
MISTAKES = ("lost_ham", "missed_spam")
SWEPT = ("ham", "spam", "sent", "unreadable")
SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
# A bucket includes its bound, so each bound is the last score below an edge: a score of 5.0 falls on the spam side.
SCORE_EDGES = range(-45, 40, 5)

messages = Counter("spamd_messages_total", "Messages scanned.", interface=INTERFACES, verdict=VERDICTS)
unscanned = Counter("spamd_unscanned_total", "Messages passed without a scan.", cause=("too_large", "error", "skipped"))
actions = Counter("spamd_actions_total", "Messages that policy kept from delivery.", action=("quarantine", "reject"))
scan_seconds = Histogram("spamd_scan_seconds", "Time to read and score a message.", SECONDS)
score = Histogram("spamd_score", "Scores in points.", [round(edge - 0.1, 1) for edge in SCORE_EDGES])
message_bytes = Histogram("spamd_message_bytes", "Sizes of scanned messages.", [1024 * 4**i for i in range(9)])

feedback = Counter(
    "spamd_feedback_total", "Ham and spam reports.", label=LABELS, outcome=("learned", "relabelled", "duplicate")
)
corrections = Counter("spamd_corrections_total", "Single reports that contradicted the verdict.", kind=MISTAKES)
corrections_withdrawn = Counter("spamd_corrections_withdrawn_total", "Corrections that were taken back.", kind=MISTAKES)
trapped = Counter(
    "spamd_trapped_total", "Messages that came to a trap.", outcome=("observed", "over_limit", "ignored", "failed")
)
removed = Counter("spamd_lessons_removed_total", "Lessons taken out of the model.", cause=("forget", "undo", "evict"))
last_feedback = Gauge("spamd_last_feedback_timestamp_seconds", "When the newest lesson was taught; 0 if none.")
last_sweep = Gauge("spamd_last_sweep_timestamp_seconds", "When the last sweep ended; 0 if there has been none.")
sweep_mailboxes = Gauge("spamd_last_sweep_mailboxes", "Mailboxes in the last sweep.", state=("swept", "failed"))
sweep_messages = Gauge("spamd_last_sweep_messages", "New mail that the last sweep found.", kind=SWEPT)
lessons = Gauge("spamd_lessons", "Lessons in the model.", label=LABELS)
model_ready = Gauge("spamd_model_ready", "1 once the model has enough of both classes to call mail spam.")
table_fill = Gauge("spamd_table_fill_ratio", "Share of the token table's slots in use.")
store_bytes = Gauge("spamd_store_bytes", "Disk used by this node's journal and snapshot.")
commit_seconds = Histogram("spamd_commit_seconds", "Time to make feedback durable.", SECONDS)
journal_lag = Gauge("spamd_journal_lag_seconds", "Time since this node was last level with the shared journal.")
relay_seconds = Histogram("spamd_relay_seconds", "Time for the next hop to take a message.", SECONDS)

errors = Counter("spamd_errors_total", "Failures on our side.", cause=("store", "relay", "scan", "record", "internal"))
refusals = Counter(
    "spamd_refusals_total",
    "Requests refused.",
    cause=("malformed", "too_large", "not_allowed", "busy", "connections", "timeout", "recipients"),
)
log_dropped = Counter("spamd_log_lines_dropped_total", "Log lines dropped because their reader fell behind.")
restarts = Counter(
    "spamd_worker_restarts_total", "Processes replaced after they died.", role=("worker", "learner", "recorder")
)
start_time = Gauge("spamd_start_time_seconds", "When the daemon started.")
