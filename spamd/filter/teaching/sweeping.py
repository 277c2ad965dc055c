"""The daemon's half of a sweep. It is sent files as they are stored, so that the sweep itself parses no mail."""

import asyncio
from collections.abc import Sequence

from spamd.errors import BadInput, NotAllowed, TooLarge
from spamd.filter import administration
from spamd.filter.service import Filter
from spamd.filter.teaching import moves
from spamd.filter.teaching.sweep_terms import MOST_IN_TURN, Observed, Signs, Standing, SweepTerms
from spamd.mail.recognising import SUMMARY_MARK, why_not_mail
from spamd.mailboxes.compression import Damaged, inflated
from spamd.store.lesson import Label

_MOST_MESSAGES = 10_000
_LARGEST_MESSAGE = 10 << 20


async def terms(service: Filter, names: Sequence[str]) -> SweepTerms:
    return SweepTerms(
        generation=(await administration.status(service)).generation,
        most_messages=min(_MOST_MESSAGES, service.settings.feedback.lessons_per_class),
        largest_message=_largest(service),
        users=await asyncio.to_thread(lambda: [_standing(service, name) for name in names]),
    )


async def observe(
    service: Filter, files: Sequence[bytes], label: Label | None, name: str, signs: Signs
) -> list[Observed]:
    """Teach what `name` has filed as `label`. With no label, it is mail that they sent."""
    user = service.judge.names.teacher(name)
    if _standing(service, name) == "off":
        raise NotAllowed(f"{user} is switched off in policy.recipients, so their mail is not swept.")
    if len(files) > MOST_IN_TURN:
        raise TooLarge(f"Send at most {MOST_IN_TURN} messages at a time.")
    opened = await asyncio.to_thread(lambda: [_message_in(file, _largest(service)) for file in files])
    raws = list(dict.fromkeys(raw for raw in opened if isinstance(raw, bytes)))
    outcomes = dict.fromkeys(raws, "unjudged")
    if label:
        moved = await moves.taught_otherwise(service, raws, label, user)
        is_filed = service.judge.recipients.named(name).treatment.file_into_junk
        raws = [raw for raw in raws if _is_judged(raw, label, signs, raw in moved, is_filed)]
    if raws and label:
        outcomes |= zip(raws, await service.observe(raws, label, user), strict=True)
    elif raws:
        outcomes = dict(zip(raws, await service.sent.remember(raws, user), strict=True))
    return [raw if isinstance(raw, Observed) else Observed(outcomes.pop(raw, "duplicate")) for raw in opened]


def _is_judged(raw: bytes, label: Label, signs: Signs, is_moved: bool, is_spam_filed: bool) -> bool:
    """Whether a person gave it this label. `is_moved` says that the user's lesson has the other."""
    if is_moved:
        return signs.good_folder if label == "ham" else not moves.is_flagged(raw)
    if label == "ham" and moves.is_flagged(raw):
        return signs.answered or (signs.from_junk and is_spam_filed and moves.is_our_catch(raw))
    return not signs.moves_only


def _largest(service: Filter) -> int:
    return min(_LARGEST_MESSAGE, service.settings.max_message_bytes)


def _standing(service: Filter, name: str) -> Standing:
    try:
        service.judge.names.teacher(name)
    except BadInput:
        return "invalid"
    return "on" if service.judge.recipients.named(name).treatment.enabled else "off"


def _message_in(file: bytes, largest: int) -> bytes | Observed:
    try:
        raw = inflated(file, largest)
    except Damaged as error:
        return Observed("unreadable", str(error))
    if raw.startswith(SUMMARY_MARK):
        return Observed("unjudged")
    problem = f"larger than the limit of {largest:,} bytes" if len(raw) > largest else why_not_mail(raw)
    return Observed("unreadable", problem) if problem else raw
