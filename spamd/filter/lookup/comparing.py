"""Compare spamd with the site's other filter, and judge each disagreement by what people then did."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from msgspec.structs import replace

from spamd.errors import BadInput
from spamd.filter.lookup.search import MOST_FOUND, Taught, described, earliest_kept, reach
from spamd.filter.service import Filter
from spamd.learning.history import Entry as Lesson
from spamd.mail.headers.other_filters import FILTERS
from spamd.record import database
from spamd.record.disagreements import Disagreement, Tally, tally
from spamd.record.searching import Query, oldest_time
from spamd.wording import count_of

Outcome = Literal["spam", "left_in_junk", "ham", "undecided"]
OUTCOMES: tuple[Outcome, ...] = ("spam", "left_in_junk", "ham", "undecided")


def outcome(case: Disagreement, lessons: list[Lesson]) -> Outcome:
    """What the message turned out to be. Reports outrank observations, and one person who wants it makes it good.

    Mail that lies in Junk where a filter put it proves little, as nobody may have looked. But nobody reports it
    either, so ignoring it would hide all that spamd misses. It counts for the other filter, and never for spamd.
    """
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


async def compare(service: Filter, query: Query, name: str, only: str, limit: int) -> dict[str, Any]:
    """`only` narrows the list of disagreements to one outcome, and leaves the figures whole."""
    chosen = next((known for known in FILTERS if known.lower() == name.lower()), None)
    if name and not chosen:
        raise BadInput(f"`filter` must be one of {', '.join(FILTERS)}.")
    if only and only not in OUTCOMES:
        raise BadInput(f"`outcome` must be one of {', '.join(OUTCOMES)}.")
    query = replace(query, since=max(query.since, earliest := earliest_kept(service)))
    found, oldest = await service.recent.ask(lambda db: (tally(db, query, chosen), oldest_time(db, earliest)))
    taught = await Taught.about(service, [case.identity for case in found.disagreements])
    outcomes = {case.id: outcome(case, taught.of(case.identity)) for case in found.disagreements}
    counts = Counter((case.is_spam, outcomes[case.id]) for case in found.disagreements)
    ours, theirs = ({each: counts[is_spam, each] for each in OUTCOMES} for is_spam in (True, False))
    figures = {
        "filter": found.filter,
        "marks": found.marks,
        "messages": found.agreed + len(outcomes),
        "agreed": found.agreed,
        "unmarked": found.unmarked,
        "not_ready": found.not_ready,
        "only_spamd": ours,
        "only_other": theirs,
        "caught_more": ours["spam"] - theirs["spam"] - theirs["left_in_junk"],
        "lost_fewer": theirs["ham"] - ours["ham"],
        "undecided": ours["undecided"] + theirs["undecided"],
    }
    listed = [key for key, value in outcomes.items() if only in ("", value)][: min(limit, MOST_FOUND)]
    rows = await described(service, await service.recent.ask(lambda db: list(database.load(db, listed))))
    verdicts = [row | {"outcome": outcomes[int(row["id"])]} for row in rows]
    return reach(service, oldest) | figures | {"summary": list(_summary(found, figures)), "verdicts": verdicts}


def _more_or_fewer(difference: int, verb: str, noun: str) -> str:
    if not difference:
        return f"{verb} as many {noun}s"
    return f"{verb} " + count_of(abs(difference), f"{'more' if difference > 0 else 'fewer'} {noun}")


def _summary(found: Tally, figures: dict[str, Any]) -> Iterator[str]:
    name, mail = found.filter, count_of(figures["messages"], "message")
    if not found.marks[name or ""]:
        yield f"No mail in the record carries a verdict from {name or 'SpamAssassin, Rspamd, Bogofilter or amavis'}."
        yield "The other filter must add its headers before spamd sees the message."
        return
    if found.disagreements:
        caught = _more_or_fewer(figures["caught_more"], "caught", "spam message")
        lost = _more_or_fewer(-figures["lost_fewer"], "lost", "good message")
        yield f"Of {mail}, spamd would have {caught} and {lost}, compared with {name}."
        yield f"They disagreed on {len(found.disagreements):,}, with {figures['undecided']:,} still undecided."
    elif found.agreed:
        yield f"spamd and {name} agreed on all of {mail}."
    if junked := figures["only_other"]["left_in_junk"]:
        yield f"{count_of(junked, 'message')} that {name} caught counted as spam only for having been left in Junk."
    if found.not_ready:
        yield f"Left out: {count_of(found.not_ready, 'message')} from before spamd had enough lessons to judge."
    if found.unmarked:
        yield f"Left out: {count_of(found.unmarked, 'message')} with no verdict from {name}."
