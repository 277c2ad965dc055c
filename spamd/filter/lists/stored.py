"""Edit and read the allow and deny entries that the store holds, beside those in the settings."""

from collections.abc import Sequence
from typing import Literal

from spamd.errors import BadInput
from spamd.learning import requests
from spamd.learning.learner_client import LearnerClient
from spamd.learning.list_writer import MOST_ENTRIES
from spamd.store.journal import chunks
from spamd.store.listing import LONGEST_VALUE, Listing


class StoredLists:
    """An `owner` is a user or SITE. Each call returns once its change is durable, and scans see it."""

    def __init__(self, learner: LearnerClient) -> None:
        self._learner = learner

    async def add(self, list_name: Literal["allow", "deny"], owner: str, values: Sequence[str]) -> list[str]:
        """Return "added" or "present" for each."""
        outcomes = await self._edit(requests.AddListings, list_name, owner, values)
        if refused := outcomes.count("full"):
            raise BadInput(f"The lists are full, with {MOST_ENTRIES:,} entries, so {refused:,} could not be added.")
        return outcomes

    async def remove(self, list_name: Literal["allow", "deny"], owner: str, values: Sequence[str]) -> list[str]:
        """Return "removed" or "absent" for each."""
        return await self._edit(requests.RemoveListings, list_name, owner, values)

    async def entries(self, owner: str | None) -> list[Listing]:
        """With None, everyone's."""
        return await self._learner.ask(requests.GetEntries(owner), list[Listing])

    async def _edit(
        self,
        request: type[requests.AddListings | requests.RemoveListings],
        list_name: Literal["allow", "deny"],
        owner: str,
        values: Sequence[str],
    ) -> list[str]:
        if not all(value.isprintable() and 0 < len(value.encode()) <= LONGEST_VALUE for value in values):
            raise BadInput(f"An entry must be printable text of 1 to {LONGEST_VALUE} bytes.")
        outcomes = []
        for listings in chunks(Listing(0, list_name, owner, value, 0) for value in values):  # Reports go in between.
            outcomes += await self._learner.ask(request(listings), list[str])
        return outcomes
