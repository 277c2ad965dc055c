"""How the filter is doing and what to do next, for `status` and the console alike."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct

from spamd import __version__
from spamd.bayes.classifier import LESSONS_TO_BE_READY
from spamd.filter.service import Filter
from spamd.filter.verdict import SPAM_SCORE, UNSURE_SCORE
from spamd.telemetry import metrics, timeline

_MOST_LAG_SECONDS = 30
_SILENT_DAYS = 14
_LOPSIDED = 5  # Lessons of one class for each of the other.
_FEWEST_MISTAKES = 3
_MOST_LOST_HAM, _MOST_MISSED_SPAM = 0.001, 0.05  # As shares of the day's mail.
_FAILURES = {
    "store": "The store failed in the last hour, and feedback is refused while it does. Find store_failed in the log.",
    "relay": "The next hop failed in the last hour, and mail is deferred while it does. Check the relay server.",
    "scan": "A scan failed in the last hour, so a message passed unscanned. Find scan_failed in the log.",
}


class Advice(Struct, frozen=True):
    level: Literal["problem", "todo", "fine"]
    text: str
    commands: tuple[str, ...] = ()


class Condition(Struct, frozen=True):
    """All that advice depends on."""

    taught: Mapping[str, int]  # Lessons that count towards readiness, by label.
    is_current: bool
    lag_seconds: float
    silent_seconds: float
    scanned: int  # Since the start.
    hour: timeline.Span
    day: timeline.Span


def overview(service: Filter) -> dict[str, Any]:
    """Counts are this node's, since it started."""
    now, settings = time.time(), service.settings
    spans, messages = timeline.spans(now), metrics.messages.totals("verdict")
    condition = Condition(
        taught=dict(zip(metrics.LABELS, service.memory.taught, strict=True)),
        is_current=service.is_healthy,
        lag_seconds=metrics.journal_lag.value(),
        silent_seconds=now - metrics.last_feedback.value(),
        scanned=sum(messages.values()),
        hour=spans["hour"],
        day=spans["day"],
    )
    return {
        "version": __version__,
        "healthy": service.is_healthy,
        "started": metrics.start_time.value(),
        "now": now,
        "advice": advise(condition),
        "messages": messages,
        "unscanned": metrics.unscanned.totals("cause"),
        "corrections": metrics.corrections.totals("kind"),
        "errors": metrics.errors.totals("cause"),
        "mean_scan_seconds": metrics.scan_seconds.sum() / condition.scanned if condition.scanned else None,
        "thresholds": {
            "unsure": UNSURE_SCORE,
            "spam": SPAM_SCORE,
            "quarantine": settings.policy.quarantine_score,
            "reject": settings.policy.reject_score,
        },
        "scores": _score_bands(),
        "max_message_bytes": settings.max_message_bytes,
        "service_logins": [
            name.lower() for name in settings.users.service_logins if not service.judge.names.user(name)
        ],
        "timeline": {name: span._asdict() for name, span in spans.items()},
    }


def _score_bands() -> list[dict[str, Any]]:
    """Each holds the scores from `low` up to but not including `high`. The outer two are open-ended."""
    lows, highs = (None, *metrics.SCORE_EDGES), (*metrics.SCORE_EDGES, None)
    return [
        {"low": low, "high": high, "verdict": _verdict_from(low), "count": int(count)}
        for low, high, count in zip(lows, highs, metrics.score.counts(), strict=True)
    ]


def _verdict_from(low: float | None) -> str:
    return "ham" if low is None or low < UNSURE_SCORE else "unsure" if low < SPAM_SCORE else "spam"


def advise(condition: Condition) -> list[Advice]:
    """The most urgent comes first, and there is always some."""
    advice = [*_faults(condition), *_training(condition)]
    if not condition.scanned:
        text = "No mail has been scanned since spamd started. Connect your mail server, then test the connection."
        advice.append(Advice("todo", text, ("spamd setup", "spamd doctor")))
    return advice or [Advice("fine", "Nothing needs attention. Keep reporting mistakes: each one is learned at once.")]


def _faults(condition: Condition) -> Iterator[Advice]:
    if not condition.is_current:
        yield Advice("problem", "This node is still catching up with the shared journal, so its verdicts may differ.")
    elif condition.lag_seconds > _MOST_LAG_SECONDS:
        lag = f"This node has not been level with the shared journal for {condition.lag_seconds:,.0f} seconds."
        yield Advice("problem", f"{lag} It still scans, but cannot learn. Check PostgreSQL.")
    for cause, text in _FAILURES.items():
        if condition.hour.total(cause):
            yield Advice("problem", text)


def _training(condition: Condition) -> Iterator[Advice]:
    taught, day = condition.taught, condition.day
    if needs := {label: LESSONS_TO_BE_READY - count for label, count in taught.items() if count < LESSONS_TO_BE_READY}:
        wanted = " and ".join(f"{count} more {label}" for label, count in needs.items())
        text = f"The model needs {wanted} before it calls mail spam. Teach it from a mailbox or a folder."
        yield Advice("todo", text, tuple(map(_learn, needs)))
        return
    mail, lost, missed = day.total(*metrics.VERDICTS), day.total("lost_ham"), day.total("missed_spam")
    if lost >= max(_FEWEST_MISTAKES, mail * _MOST_LOST_HAM):
        text = f"{lost:,} good messages were called spam in the last day. Look for wrong spam lessons and undo them."
        yield Advice("problem", text, ("spamd history --since 1d",))
    if missed >= max(_FEWEST_MISTAKES, mail * _MOST_MISSED_SPAM):
        text = f"{missed:,} spam messages got through in the last day. Teach it more of your recent spam."
        yield Advice("todo", text, (_learn("spam"),))
    fewer, more = sorted(taught, key=taught.__getitem__)
    if taught[more] > _LOPSIDED * taught[fewer]:
        text = (
            f"The model has {taught[more] // taught[fewer]} {more} lessons for each of {fewer}. Teach it more {fewer}."
        )
        yield Advice("todo", text, (_learn(fewer),))
    if mail and (days := int(condition.silent_seconds // 86400)) >= _SILENT_DAYS:
        text = f"Nothing has been taught for {days} days. Check that users' reports still reach spamd."
        yield Advice("todo", text, ("spamd doctor",))


def _learn(label: str) -> str:
    return f"spamd learn {label} PATH"
