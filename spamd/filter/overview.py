"""How the filter is doing and what to do next, for `status` and the console alike."""

import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from spamd import __version__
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
_LEARN = {label: f"spamd learn {label} PATH" for label in metrics.LABELS}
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


def overview(service: Filter, model: Status) -> dict[str, Any]:
    """Counts are this node's. All but the timeline's are since it started."""
    now, policy = time.time(), service.settings.policy
    spans, messages = timeline.spans(now), metrics.messages.totals("verdict")
    scanned, withdrawn = sum(messages.values()), metrics.corrections_withdrawn.totals("kind")
    status = asdict(model) | {
        "version": __version__,
        "shadow": policy.shadow,
        "healthy": service.is_healthy,
        "started": metrics.start_time.value(),
        "now": now,
        "sweep": last_sweep.current(),
        "messages": messages,
        "unscanned": metrics.unscanned.totals("cause"),
        "corrections": {kind: max(0, n - withdrawn[kind]) for kind, n in metrics.corrections.totals("kind").items()},
        "errors": metrics.errors.totals("cause"),
        "mean_scan_seconds": metrics.scan_seconds.sum() / scanned if scanned else None,
        "thresholds": {
            "unsure": UNSURE_SCORE,
            "spam": policy.required_score,
            "quarantine": policy.quarantine_score,
            "reject": policy.reject_score,
        },
        "scores": list(_score_bands(policy.required_score)),
        "max_message_bytes": service.settings.max_message_bytes,
        "timeline": {name: span._asdict() for name, span in spans.items()},
    }
    advice = [asdict(each) | {"text": f"{each.finding} {each.remedy}"} for each in advise(status, spans)]
    return status | {"advice": advice}


def _score_bands(required_score: float) -> Iterator[dict[str, Any]]:
    """Each holds the scores from `low` up to but not including `high`. The outer two are open-ended."""
    for (low, high), count in zip(pairwise((None, *metrics.SCORE_EDGES, None)), metrics.score.counts(), strict=True):
        verdict = "ham" if low is None or low < UNSURE_SCORE else "unsure" if low < required_score else "spam"
        yield {"low": low, "high": high, "verdict": verdict, "count": int(count)}


def advise(status: dict[str, Any], spans: dict[str, timeline.Span]) -> list[Advice]:
    """The most urgent comes first, and there is always some."""
    advice = [*_faults(status, spans["hour"]), *_sweeping(status), *_training(status, spans["day"])]
    if not (any(status["messages"].values()) or spans["week"].total(*metrics.VERDICTS)):
        remedy, commands = "Connect your mail server, then test the connection.", ("spamd setup", "spamd doctor")
        advice.append(Advice("todo", "No mail has been scanned in the last week.", remedy, commands))
    remedy = "Keep reporting mistakes: each one is learned at once."
    return advice or [Advice("fine", "Nothing needs attention.", remedy)]


def _faults(status: dict[str, Any], hour: timeline.Span) -> Iterator[Advice]:
    if not status["healthy"]:
        finding = "This node is still catching up with the shared journal, so its verdicts may differ."
        yield Advice("problem", finding, "Wait for it to finish.")
    elif status["lag_seconds"] > metrics.MOST_LAG_SECONDS:
        lag = f"This node has not been level with the shared journal for {status['lag_seconds']:,.0f} seconds."
        yield Advice("problem", f"{lag} It still scans, but cannot learn.", "Check PostgreSQL.")
    if metrics.is_turning_mail_away() and not hour.total("relay"):
        remedy = "See which client is so busy, or raise `limits` in the settings."
        yield Advice("problem", "A listener is full, so mail is being deferred.", remedy)
    yield from (Advice("problem", *words) for cause, words in _FAILURES.items() if hour.total(cause))


def _sweeping(status: dict[str, Any]) -> Iterator[Advice]:
    sweep, remedy, commands = status["sweep"], "Run one now, to see why.", ("spamd sweep",)
    if sweep and (days := int((status["now"] - sweep.time) // 86400)) >= _UNSWEPT_DAYS:
        yield Advice("problem", f"No sweep has finished for {days} days.", remedy, commands)
    elif sweep and sweep.failed:
        finding = f"The last sweep could not read {sweep.failed:,} of {sweep.failed + sweep.mailboxes:,} mailboxes."
        yield Advice("problem", finding, remedy, commands)
    elif sweep and not sweep.mailboxes:
        yield Advice("todo", "The last sweep found no mailboxes.", remedy, commands)


def _training(status: dict[str, Any], day: timeline.Span) -> Iterator[Advice]:
    lessons, sweep = status["lessons"], status["sweep"]
    if not status["ready"]:
        finding = f"The model needs {lessons_needed(status['needs'])} before it calls mail spam."
        commands = ("spamd sweep", *(_LEARN[label] for label, count in status["needs"].items() if count))
        yield Advice("todo", finding, "Sweep your users' mailboxes, or teach it from a folder.", commands)
        return
    mail, lost, missed = day.total(*metrics.VERDICTS), day.total("lost_ham"), day.total("missed_spam")
    if lost >= max(_FEWEST_MISTAKES, mail * _MOST_LOST_HAM):
        finding = f"{lost:,} good messages were called spam in the last day."
        yield Advice("problem", finding, "Look for wrong spam lessons and undo them.", ("spamd history --since 1d",))
    if missed >= max(_FEWEST_MISTAKES, mail * _MOST_MISSED_SPAM):
        finding = f"{missed:,} spam messages got through in the last day."
        yield Advice("todo", finding, "Teach it more of your recent spam.", (_LEARN["spam"],))
    fewer, more = sorted(lessons, key=lessons.get)
    if lessons[more] > _LOPSIDED * lessons[fewer]:
        finding = f"The model has {lessons[more] // lessons[fewer]} {more} lessons for each of {fewer}."
        yield Advice("todo", finding, f"Teach it more {fewer}.", (_LEARN[fewer],))
    if (names := printable(listed(status["sole_teachers"]))) and not (sweep and sweep.mailboxes + sweep.failed == 1):
        finding = f"Nearly all that the model knows came from {names}, so it judges no other user's mail."
        remedy = "If others get mail here, sweep their mailboxes, or teach it from a folder."
        yield Advice("todo", finding, remedy, ("spamd sweep", *_LEARN.values()))
    if mail and (days := int((status["now"] - status["last_feedback"]) // 86400)) >= _SILENT_DAYS:
        finding = f"Nothing has been taught for {days} days."
        yield Advice("todo", finding, "Check that users' reports still reach spamd.", ("spamd doctor",))
