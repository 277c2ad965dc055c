"""How the filter is doing and what to do next, for `status` and the console alike."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from spamd import __version__
from spamd.bayes.classifier import still_needed
from spamd.filter.service import Filter
from spamd.learning.requests import Status
from spamd.telemetry import last_sweep, metrics, timeline
from spamd.verdict import UNSURE_SCORE
from spamd.wording import lessons_needed, listed, printable

_SILENT_DAYS = 14
_UNSWEPT_DAYS = 3
_LOPSIDED = 5  # Lessons of one class for each of the other.
_FEWEST_MISTAKES = 3
_MOST_LOST_HAM, _MOST_MISSED_SPAM = 0.001, 0.05  # As shares of the day's mail.
_FAILURES = {
    "store": (
        "The store failed in the last hour, and feedback is refused while it does.",
        "Find store_failed in the log.",
    ),
    "relay": ("The next hop failed in the last hour, and mail is deferred while it does.", "Check the relay server."),
    "scan": (
        "A scan failed in the last hour, so a message passed unscanned or was judged on only a part.",
        "Find scan_failed or scan_part_failed in the log.",
    ),
    "record": (
        "Some verdicts could not be recorded in the last hour, so they cannot be found. Mail was not held up.",
        "Check the disk, and find record_failed in the log.",
    ),
}


class Advice(Struct, frozen=True):
    level: Literal["problem", "todo", "fine"]
    finding: str
    remedy: str
    commands: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return f"{self.finding} {self.remedy}"


class Condition(Struct, frozen=True):
    """All that advice depends on."""

    taught: Mapping[str, int]  # Lessons that count towards readiness, by label.
    is_current: bool
    lag_seconds: float
    silent_seconds: float
    scanned: int  # Since the start, or in the week before it.
    hour: timeline.Span
    day: timeline.Span
    sweep: last_sweep.LastSweep | None = None
    unswept_seconds: float = 0
    is_turning_mail_away: bool = False
    sole_teachers: Sequence[str] = ()


def overview(service: Filter, model: Status) -> dict[str, Any]:
    """Counts are this node's. All but the timeline's are since it started."""
    now, settings = time.time(), service.settings
    spans, messages = timeline.spans(now), metrics.messages.totals("verdict")
    scanned, withdrawn = sum(messages.values()), metrics.corrections_withdrawn.totals("kind")
    sweep = last_sweep.current()
    condition = Condition(
        taught=dict(zip(metrics.LABELS, service.memory.taught, strict=True)),
        is_current=service.is_healthy,
        lag_seconds=metrics.journal_lag.value(),
        silent_seconds=now - metrics.last_feedback.value(),
        scanned=scanned or spans["week"].total(*metrics.VERDICTS),
        hour=spans["hour"],
        day=spans["day"],
        sweep=sweep,
        unswept_seconds=now - sweep.time if sweep else 0,
        is_turning_mail_away=metrics.is_turning_mail_away(),
        sole_teachers=model.sole_teachers,
    )
    return asdict(model) | {
        "version": __version__,
        "shadow": settings.policy.shadow,
        "healthy": service.is_healthy,
        "started": metrics.start_time.value(),
        "now": now,
        "sweep": sweep,
        "advice": [asdict(advice) | {"text": advice.text} for advice in advise(condition)],
        "messages": messages,
        "unscanned": metrics.unscanned.totals("cause"),
        "corrections": {kind: max(0, n - withdrawn[kind]) for kind, n in metrics.corrections.totals("kind").items()},
        "errors": metrics.errors.totals("cause"),
        "mean_scan_seconds": metrics.scan_seconds.sum() / scanned if scanned else None,
        "thresholds": {
            "unsure": UNSURE_SCORE,
            "spam": settings.policy.required_score,
            "quarantine": settings.policy.quarantine_score,
            "reject": settings.policy.reject_score,
        },
        "scores": _score_bands(settings.policy.required_score),
        "max_message_bytes": settings.max_message_bytes,
        "service_logins": [
            name.lower() for name in settings.users.service_logins if service.judge.names.means_no_user(name)
        ],
        "timeline": {name: span._asdict() for name, span in spans.items()},
    }


def _score_bands(required_score: float) -> list[dict[str, Any]]:
    """Each holds the scores from `low` up to but not including `high`. The outer two are open-ended."""
    lows, highs = (None, *metrics.SCORE_EDGES), (*metrics.SCORE_EDGES, None)
    return [
        {"low": low, "high": high, "verdict": _verdict_from(low, required_score), "count": int(count)}
        for low, high, count in zip(lows, highs, metrics.score.counts(), strict=True)
    ]


def _verdict_from(low: float | None, required_score: float) -> str:
    return "ham" if low is None or low < UNSURE_SCORE else "unsure" if low < required_score else "spam"


def advise(condition: Condition) -> list[Advice]:
    """The most urgent comes first, and there is always some."""
    advice = [*_faults(condition), *_sweeping(condition), *_training(condition)]
    if not condition.scanned:
        finding, remedy = (
            "No mail has been scanned in the last week.",
            "Connect your mail server, then test the connection.",
        )
        advice.append(Advice("todo", finding, remedy, ("spamd setup", "spamd doctor")))
    return advice or [
        Advice("fine", "Nothing needs attention.", "Keep reporting mistakes: each one is learned at once.")
    ]


def _faults(condition: Condition) -> Iterator[Advice]:
    if not condition.is_current:
        finding = "This node is still catching up with the shared journal, so its verdicts may differ."
        yield Advice("problem", finding, "Wait for it to finish.")
    elif condition.lag_seconds > metrics.MOST_LAG_SECONDS:
        lag = f"This node has not been level with the shared journal for {condition.lag_seconds:,.0f} seconds."
        yield Advice("problem", f"{lag} It still scans, but cannot learn.", "Check PostgreSQL.")
    if condition.is_turning_mail_away and not condition.hour.total("relay"):
        remedy = "See which client is so busy, or raise `limits` in the settings."
        yield Advice("problem", "A listener is full, so mail is being deferred.", remedy)
    for cause, (finding, remedy) in _FAILURES.items():
        if condition.hour.total(cause):
            yield Advice("problem", finding, remedy)


def _sweeping(condition: Condition) -> Iterator[Advice]:
    sweep, remedy, commands = condition.sweep, "Run one now, to see why.", ("spamd sweep",)
    if (days := int(condition.unswept_seconds // 86400)) >= _UNSWEPT_DAYS:
        yield Advice("problem", f"No sweep has finished for {days} days.", remedy, commands)
    elif sweep and sweep.failed:
        finding = f"The last sweep could not read {sweep.failed:,} of {sweep.failed + sweep.mailboxes:,} mailboxes."
        yield Advice("problem", finding, remedy, commands)
    elif sweep and not sweep.mailboxes:
        yield Advice("todo", "The last sweep found no mailboxes.", remedy, commands)


def _training(condition: Condition) -> Iterator[Advice]:
    taught, day = condition.taught, condition.day
    if needs := {label: still_needed(count) for label, count in taught.items() if still_needed(count)}:
        finding = f"The model needs {lessons_needed(needs)} before it calls mail spam."
        commands = ("spamd sweep", *map(_learn, needs))
        yield Advice("todo", finding, "Sweep your users' mailboxes, or teach it from a folder.", commands)
        return
    mail, lost, missed = day.total(*metrics.VERDICTS), day.total("lost_ham"), day.total("missed_spam")
    if lost >= max(_FEWEST_MISTAKES, mail * _MOST_LOST_HAM):
        finding = f"{lost:,} good messages were called spam in the last day."
        yield Advice("problem", finding, "Look for wrong spam lessons and undo them.", ("spamd history --since 1d",))
    if missed >= max(_FEWEST_MISTAKES, mail * _MOST_MISSED_SPAM):
        finding = f"{missed:,} spam messages got through in the last day."
        yield Advice("todo", finding, "Teach it more of your recent spam.", (_learn("spam"),))
    fewer, more = sorted(taught, key=taught.__getitem__)
    if taught[more] > _LOPSIDED * taught[fewer]:
        finding = f"The model has {taught[more] // taught[fewer]} {more} lessons for each of {fewer}."
        yield Advice("todo", finding, f"Teach it more {fewer}.", (_learn(fewer),))
    yield from _gaps(condition)
    if mail and (days := int(condition.silent_seconds // 86400)) >= _SILENT_DAYS:
        finding = f"Nothing has been taught for {days} days."
        yield Advice("todo", finding, "Check that users' reports still reach spamd.", ("spamd doctor",))


def _gaps(condition: Condition) -> Iterator[Advice]:
    """The mail that a ready model still does not judge."""
    is_one_person = condition.sweep and condition.sweep.mailboxes + condition.sweep.failed == 1
    if condition.sole_teachers and not is_one_person:
        names = printable(listed(condition.sole_teachers))
        finding = f"Nearly all that the model knows came from {names}, so it judges no other user's mail."
        remedy = "If others get mail here, sweep their mailboxes, or teach it from a folder."
        yield Advice("todo", finding, remedy, ("spamd sweep", _learn("ham"), _learn("spam")))


def _learn(label: str) -> str:
    return f"spamd learn {label} PATH"
