"""Rename or erase a user's verdicts. Each node keeps its own, so in a cluster the store tells the others."""

import asyncio
import time
from contextlib import suppress
from urllib.parse import quote, unquote

from spamd.errors import SpamdError
from spamd.filter.service import Filter
from spamd.learning import requests
from spamd.record.users import UserChange
from spamd.store.lesson import SITE
from spamd.store.listing import Listing

_ROUND_SECONDS = 1


async def change_verdicts(service: Filter, old: str, new: str = "") -> int:
    """With no `new`, erase them. Return how many this node had."""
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
