"""Compare spamd with the site's other filter, and judge each disagreement by what people then did."""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from math import ceil, floor, sqrt
from typing import Any, Literal

from msgspec.structs import replace

from spamd.errors import BadInput
from spamd.filter.lookup.search import MOST_FOUND, Taught, described, earliest_kept, reach
from spamd.filter.service import Filter
from spamd.learning.history import HistoryRow
from spamd.mail.headers.other_filters import FILTERS
from spamd.record import database
from spamd.record.disagreements import Disagreement, Tally, tally
from spamd.record.searching import Query, oldest_time
from spamd.wording import count_of

Outcome = Literal["spam", "left_in_junk", "ham", "undecided"]
OUTCOMES: tuple[Outcome, ...] = ("spam", "left_in_junk", "ham", "undecided")
_OPEN: tuple[Outcome, ...] = ("left_in_junk", "undecided")  # Either filter may have been right.
_BY_HAND = ("console", "cli", "http")  # The sources of the lessons by which an administrator labels a sample.
_SAMPLE_SIZE = 20
_Z = 2.58  # For 99% confidence.


def outcome(case: Disagreement, lessons: list[HistoryRow]) -> Outcome:
    """What the message turned out to be. Reports outrank observations, and one person who wants it makes it good."""
    deliberate = [lesson for lesson in lessons if lesson.kind != "observation" or lesson.source == "trap"]
    labels = {lesson.label for lesson in deliberate or lessons}
    if "ham" in labels:
        return "ham"
    if not labels:
        return "undecided"
    was_junked = case.is_spam != case.shadow  # In shadow mode, the other filter files the mail.
    if deliberate or not was_junked:
        return "spam"
    return "undecided" if case.is_spam else "left_in_junk"


def _winner(caught_more: int, lost_fewer: int) -> str:
    """A filter wins if it is better in one way, and no worse in the other."""
    if caught_more * lost_fewer < 0 or caught_more == lost_fewer == 0:
        return "neither"
    return "spamd" if caught_more + lost_fewer > 0 else "other"


def _right_by_sample(drawn: list[Disagreement], outcomes: dict[int, Outcome]) -> tuple[int, int] | None:
    """In how many open cases spamd is right, at least and at most, going by the labelled start of a random order."""
    labelled = takewhile(lambda case: outcomes[case.id] not in _OPEN, drawn)
    sample = {case.identity: case.is_spam == (outcomes[case.id] == "spam") for case in labelled}
    still_open = sum(outcomes[case.id] in _OPEN for case in drawn)
    if (size := len(sample)) < _SAMPLE_SIZE or not still_open:
        return None
    # Wilson's interval, widened since the open cases are themselves only a sample of their kind.
    share, spread = sum(sample.values()) / size, _Z**2 * (1 / size + 1 / still_open)
    middle, margin = share + spread / 2, sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = (still_open * (middle + way * margin) / (1 + spread) for way in (-1, 1))
    return max(floor(low), 0), min(ceil(high), still_open)


def weighed(cases: list[Disagreement], taught: Taught) -> tuple[dict[str, Any], dict[int, Outcome], list[int]]:
    """Return the figures, each case's outcome, and the cases to label next."""
    outcomes = {case.id: outcome(case, taught.of(case.identity)) for case in cases}
    counts = Counter((case.is_spam, outcomes[case.id]) for case in cases)
    ours, theirs = ({each: counts[is_spam, each] for each in OUTCOMES} for is_spam in (True, False))
    our_open, their_open = (sum(side[each] for each in _OPEN) for side in (ours, theirs))
    # Users correct only the filter in charge, so what they decided is no sample of the rest. A checksum's order is.
    drawn = [
        case
        for case in sorted(cases, key=lambda case: case.identity)
        if outcome(case, [each for each in taught.of(case.identity) if each.source not in _BY_HAND]) in _OPEN
    ]
    estimate = _right_by_sample(drawn, outcomes)
    # If spamd is wrong in every open case. Each in which it is right adds one to both figures.
    caught, lost = ours["spam"] - theirs["spam"] - their_open, theirs["ham"] - ours["ham"] - our_open
    bounds = estimate or (0, our_open + their_open)
    worst, best = (_winner(caught + right, lost + right) for right in bounds)
    figures = {
        "only_spamd": ours,
        "only_other": theirs,
        "caught_more": ours["spam"] - theirs["spam"] - theirs["left_in_junk"],
        "lost_fewer": theirs["ham"] - ours["ham"],
        "undecided": ours["undecided"] + theirs["undecided"],
        "caught_more_range": [caught + right for right in bounds],
        "lost_fewer_range": [lost + right for right in bounds],
        "by_sample": estimate is not None,
        "winner": worst if worst == best else None,
    }
    to_label = {case.identity: case.id for case in drawn if outcomes[case.id] in _OPEN}
    return figures, outcomes, list(to_label.values())[:_SAMPLE_SIZE]


class Choice(Query, frozen=True):
    """All but `filter` and the span narrow only the list of disagreements, and leave the figures whole."""

    filter: str = ""
    outcome: Outcome | None = None
    sample: bool = False
    id: int | None = None


async def compare(service: Filter, query: Choice, limit: int) -> dict[str, Any]:
    name = query.filter or service.settings.policy.other_filter or ""
    chosen = next((known for known in FILTERS if known.lower() == name.lower()), None)
    if name and not chosen:
        raise BadInput(f"`filter` must be one of {', '.join(FILTERS)}.")
    query = replace(query, since=max(query.since, earliest := earliest_kept(service)))
    found, oldest = await service.recent.ask(lambda db: (tally(db, query, chosen), oldest_time(db, earliest)))
    taught = await Taught.about(service, [case.identity for case in found.disagreements])
    figures, outcomes, sample = weighed(found.disagreements, taught)
    figures |= {
        "filter": found.filter,
        "marks": found.marks,
        "messages": found.agreed + len(outcomes),
        "agreed": found.agreed,
        "unmarked": found.unmarked,
        "not_ready": found.not_ready,
    }
    listed = [key for key in (sample if query.sample else outcomes) if query.outcome in (None, outcomes[key])]
    listed = [key for key in listed if query.id in (None, key)]
    entries = await service.recent.ask(lambda db: list(database.load(db, listed[: min(limit, MOST_FOUND)])))
    rows = await described(service, [(entry, "") for entry in entries])
    verdicts = [row | {"outcome": outcomes[int(row["id"])]} for row in rows]
    summary = list(_summary(found, figures, service.settings.policy.other_filter, is_guess=not chosen))
    return reach(service, oldest) | figures | {"summary": summary, "verdicts": verdicts}


def _difference(bounds: list[int], noun: str) -> str:
    low, high = sorted(bounds)
    if low == high == 0:
        return f"as many {noun}s"
    first, last = (f"{abs(each):,} {'more' if each > 0 or each == low == 0 else 'fewer'}" for each in (low, high))
    if low != high:
        return f"between {first} and {last} {noun}s"
    return count_of(abs(low), f"{'more' if low > 0 else 'fewer'} {noun}")


def _summary(found: Tally, figures: dict[str, Any], helper: str | None, *, is_guess: bool) -> Iterator[str]:
    name, mail = found.filter, count_of(figures["messages"], "message")
    if not (figures["messages"] or found.unmarked or found.not_ready):
        yield "No mail was scanned in this period."
        return
    if not found.marks[name or ""]:
        yield f"No mail in this period carries a verdict from {name or 'SpamAssassin, Rspamd, Bogofilter or amavis'}."
        yield "The other filter must add its headers before spamd sees the message."
        return
    if found.disagreements:
        headlines = {"spamd": "spamd did better.", "other": f"{name} did better.", "neither": "Neither did better."}
        yield headlines.get(figures["winner"], "It is too early to say which filter did better.")
        caught = _difference(figures["caught_more_range"], "spam message")
        lost = _difference([-each for each in figures["lost_fewer_range"]], "good message")
        yield f"Of {mail}, spamd would have caught {caught} and lost {lost}, compared with {name}."
        junked = f" and {count:,} only left in Junk" if (count := figures["only_other"]["left_in_junk"]) else ""
        yield f"They disagreed on {len(found.disagreements):,}, with {figures['undecided']:,} still undecided{junked}."
        if figures["by_sample"]:
            yield "The ranges are estimated from the random sample that you labelled, with 99% confidence."
        if not figures["winner"]:
            yield "To narrow the ranges, label the random sample in the console's Compare view."
    else:
        yield f"spamd and {name} agreed on all of {mail}." if found.agreed else "There is nothing to compare yet."
    if helper == (name or "").lower():
        yield f"spamd's verdicts take {name}'s into account. Without {name}, spamd may catch less."
    elif is_guess:
        yield f"{name} is only a guess, and its marks may be senders' own. Name your filter in policy.other_filter."
    if found.presumed_ham:
        yield f"{name} seems to mark only spam, so its unmarked mail counted as ham ({found.presumed_ham:,} in all)."
    if found.not_ready:
        yield f"Left out: {count_of(found.not_ready, 'message')} from before spamd had enough lessons to judge."
    if found.unmarked:
        yield f"Left out: {count_of(found.unmarked, 'message')} with no verdict from {name}."
