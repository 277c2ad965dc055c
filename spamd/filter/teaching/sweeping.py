"""The daemon's half of a sweep. It is sent files as they are stored, so that the sweep itself parses no mail."""

import asyncio
from collections.abc import Sequence

from spamd.errors import BadInput, NotAllowed, TooLarge
from spamd.filter.service import Filter
from spamd.filter.teaching.sweep_terms import MOST_IN_TURN, Observed, Standing, SweepTerms
from spamd.learning.history import Selection
from spamd.mail.identity import identify
from spamd.mail.recognising import why_not_mail
from spamd.mail.unwrapping import unwrapped
from spamd.mailboxes.compression import Damaged, inflated
from spamd.store.lesson import Label

_MOST_MESSAGES = 10_000
_LARGEST_MESSAGE = 10 << 20
_MOST_VERSIONS = 1000


async def terms(service: Filter, names: Sequence[str]) -> SweepTerms:
    return SweepTerms(
        generation=(await service.status()).generation,
        most_messages=min(_MOST_MESSAGES, service.settings.feedback.lessons_per_class),
        largest_message=_largest(service),
        users=await asyncio.to_thread(lambda: [_standing(service, name) for name in names]),
    )


async def observe(
    service: Filter, files: Sequence[bytes], label: Label | None, name: str, *, moves_only: bool
) -> list[Observed]:
    """Teach what `name` has filed as `label`. With no label, it is mail that they sent."""
    user = service.judge.names.teacher(name)
    if _standing(service, name) == "off":
        raise NotAllowed(f"{user} is switched off in policy.recipients, so their mail is not swept.")
    if len(files) > MOST_IN_TURN:
        raise TooLarge(f"Send at most {MOST_IN_TURN} messages at a time.")
    opened = await asyncio.to_thread(lambda: [_message_in(file, _largest(service)) for file in files])
    raws = list(dict.fromkeys(raw for raw in opened if isinstance(raw, bytes)))
    if label and moves_only:
        raws = await _observed_otherwise(service, raws, label, user)
    outcomes: dict[bytes, str] = {}
    if raws and label:
        outcomes = dict(zip(raws, await service.observe(raws, label, user), strict=True))
    elif raws:
        outcomes = dict(zip(raws, await service.sent.remember(raws, user), strict=True))
    return [raw if isinstance(raw, Observed) else Observed(outcomes.pop(raw, "duplicate")) for raw in opened]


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
    problem = f"larger than the limit of {largest:,} bytes" if len(raw) > largest else why_not_mail(raw)
    return Observed("unreadable", problem) if problem else raw


async def _observed_otherwise(service: Filter, raws: list[bytes], label: Label, user: str) -> list[bytes]:
    tag = service.settings.policy.subject_tag
    identities = await asyncio.to_thread(lambda: [identify(unwrapped(raw), tag).message for raw in raws])
    history = await service.history(Selection(user=user, kind="observation", identities=identities), _MOST_VERSIONS)
    moved = {entry.identity for entry in history.entries if entry.state == "active" and entry.label != label}
    return [raw for raw, identity in zip(raws, identities, strict=True) if identity.hex() in moved]
