"""Look after the store: its status and history, taking lessons back, backups, and renaming or erasing a user."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import closing, suppress
from urllib.parse import quote, unquote

from msgspec.structs import replace

from spamd.errors import BadInput, SpamdError, TryLater
from spamd.filter.service import Filter, read_each
from spamd.learning import requests
from spamd.learning.history import History, Selection
from spamd.learning.requests import Status
from spamd.learning.users import Holdings
from spamd.mail.identity import identify
from spamd.mail.unwrapping import unwrapped
from spamd.record.notes import UserChange
from spamd.store.backup import dump
from spamd.store.lesson import SITE
from spamd.store.listing import Listing
from spamd.store.sqlite import SqliteJournal
from spamd.store.state_dir import journal_path

_ROUND_SECONDS = 1
_UNDO_SECONDS = 600
_MOST_WITHDRAWN = 10_000  # The newest lessons of an undo, whose corrections are taken back.


async def forget(service: Filter, raws: Sequence[bytes], teacher: str) -> list[str]:
    tag = service.settings.policy.subject_tag
    with service.pending(len(raws)):
        identities = await read_each(lambda raw: identify(unwrapped(raw), tag).message, raws)
        former_names = list(await stored_names(service, teacher)) if teacher else []
        outcomes = await service.learner.ask(requests.Forget(identities, teacher, former_names), list[str])
    for identity in identities:
        service.recent.note_report(identity, teacher, None)
    return outcomes


async def status(service: Filter) -> Status:
    return await service.learner.ask(requests.GetStatus(), Status)


async def history(service: Filter, selection: Selection, limit: int) -> History:
    return await service.learner.ask(requests.ListHistory(await _mapped(service, selection), limit), History)


async def undo(service: Filter, selection: Selection, limit: int) -> History:
    """Remove the selected lessons, and return what they were."""
    if selection == Selection():
        raise BadInput("Say which lessons to undo: by user, since, until, search, last, label, source or ids.")
    request = requests.Undo(await _mapped(service, selection), max(limit, _MOST_WITHDRAWN))
    undone = await service.learner.ask(request, History, _UNDO_SECONDS)
    for lesson in undone.entries:
        if lesson.state != "relabelled" and lesson.kind != "observation":
            service.recent.note_report(bytes.fromhex(lesson.identity), lesson.user, None)
    return replace(undone, entries=undone.entries[:limit])


async def stored_names(service: Filter, user: str | None = None) -> dict[str, Holdings]:
    """What the store holds under each name; or under those that today's settings make this user's."""
    stored = await service.learner.ask(requests.GetUsers(), dict[str, Holdings])
    return {name: held for name, held in stored.items() if user in (None, name, service.judge.names.user(name))}


async def backup(service: Filter) -> AsyncIterator[bytes]:
    """Yield the pieces of a backup file. This reads the journal on a thread, and feedback goes on meanwhile."""
    if not service.is_healthy:
        raise TryLater("This node has not caught up with the cluster yet. Try again, or use another node.")
    with closing(SqliteJournal(journal_path(service.settings))) as journal, closing(dump(journal)) as pieces:
        while piece := await asyncio.to_thread(next, pieces, b""):
            yield piece


async def verify(service: Filter) -> int:
    """Read this node's whole journal; return the number of lessons, or raise StoreDamaged."""
    with closing(SqliteJournal(journal_path(service.settings))) as journal:
        return await asyncio.to_thread(journal.verify)


async def _mapped(service: Filter, selection: Selection) -> Selection:
    if not selection.user:
        return selection
    user = service.judge.names.teacher(selection.user)
    return replace(selection, user=user, former_names=list(await stored_names(service, user)))


async def change_verdicts(service: Filter, old: str, new: str = "") -> int:
    """Rename a user in the record, or with no `new`, erase them. Return how many verdicts this node had.

    Each node keeps its own record, so in a cluster the store tells the others.
    """
    change, settings = UserChange(time.time_ns(), old, new), service.settings
    count = await service.recent.change_user(change)
    if settings.store and settings.recent_verdicts:
        # A node that stays away for longer has no such verdicts left.
        expires = int(time.time() + settings.recent_days * 86400)
        notice = Listing(0, "user_changes", SITE, f"{change.moment} {quote(old)} {quote(new)}", expires)
        await service.learner.ask(requests.AddListings([notice]), list[str])
    return count


async def follow_other_nodes(service: Filter) -> None:
    """One worker of each node runs this for as long as it lives."""
    followed = set[str]()
    while True:
        if service.memory.listings.is_used("user_changes"):
            with suppress(SpamdError):  # The learner or the recorder reports its own trouble. Try again next round.
                for notice in await service.learner.ask(requests.GetUserChanges(), list[Listing]):
                    if notice.value not in followed:
                        moment, old, new = map(unquote, notice.value.split(" "))
                        await service.recent.change_user(UserChange(int(moment), old, new))
                        followed.add(notice.value)
        await asyncio.sleep(_ROUND_SECONDS)
