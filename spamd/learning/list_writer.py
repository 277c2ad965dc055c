"""Changes to listings. They are looked up in the journal itself, and scans see them once they are committed."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from spamd.learning.listing_index import ListingIndex
from spamd.store.journal import Journal
from spamd.store.lesson import SITE
from spamd.store.listing import EXPIRING, Listing, ListName
from spamd.store.tables import LISTINGS

MOST_ENTRIES = 250_000  # On all allow and deny lists together.
MOST_EXPIRING = 500_000
_LEAST_RENEWAL = 1 / 50  # Of a lifetime, so that most mail to a known correspondent writes nothing about them.
_REMOVALS_PER_REFILL = 50_000  # A removed listing keeps its room in the index until then.


class ListWriter:
    """Changes belong inside the Writer's `changing()`."""

    def __init__(self, journal: Journal, index: ListingIndex, next_id: Callable[[], int]) -> None:
        self._journal, self._index, self._next_id = journal, index, next_id
        self._edits: list[tuple[Sequence[Listing], Sequence[Listing]]] = []
        self._sizes: Counter[tuple[ListName, str]] = Counter()
        self._entries = self._expiring = 0  # The sizes, added up.
        self._removals = 0  # Since the index was filled.

    def load(self) -> None:
        """Call this inside a transaction."""
        sizes: Counter[tuple[ListName, str]] = Counter()

        def counted() -> Iterator[Listing]:
            for listing in self._journal.rows(LISTINGS):
                sizes[listing.list_name, listing.owner] += 1
                yield listing

        self._index.fill(counted())
        self._sizes, self._removals = sizes, 0
        self._expiring = sum(size for (name, _), size in sizes.items() if name in EXPIRING)
        self._entries = sizes.total() - self._expiring

    def take_back(self) -> None:
        """Call this when a transaction has failed."""
        while self._edits:
            listed, unlisted = self._edits.pop()
            self._count(unlisted, listed)

    def publish(self) -> None:
        """Call this when a transaction has been committed."""
        if not self._edits:
            return
        edits, self._edits = self._edits, []
        self._removals += sum(len(unlisted) for _, unlisted in edits)
        if self._removals > _REMOVALS_PER_REFILL:
            with self._journal.reading():
                self.load()
            return
        for listed, unlisted in edits:
            for listing in listed:
                self._index.add(listing)
            for listing in unlisted:
                self._index.remove(listing)

    def repeat_on(self, journal: Journal) -> None:
        for listed, unlisted in self._edits:
            journal.write(listed=listed, unlisted=unlisted)

    def add(self, wanted: Iterable[Listing]) -> list[Literal["added", "present", "full"]]:
        """The ids in `wanted` are ignored."""
        outcomes: list[Literal["added", "present", "full"]] = []
        new: dict[tuple[str, str, str], Listing] = {}
        renewed: list[Listing] = []
        room = MOST_ENTRIES - self._entries
        for listing in wanted:
            key = listing.list_name, listing.owner, listing.value
            held = new.get(key) or self._stored(listing)
            if held and listing.expires - held.expires <= max(0, listing.expires - time.time()) * _LEAST_RENEWAL:
                outcomes.append("present")
            elif listing.list_name not in EXPIRING and (room := room - 1) < 0:
                outcomes.append("full")
            else:
                if held and key not in new:
                    renewed.append(held)
                new[key] = replace(listing, id=self._next_id())
                outcomes.append("added")
        self._edit(list(new.values()), renewed)
        self._make_room()
        return outcomes

    def remove(self, unwanted: Iterable[Listing]) -> list[Literal["removed", "absent"]]:
        found = list(map(self._stored, unwanted))
        self.drop(list(set(filter(None, found))))
        return ["removed" if listing else "absent" for listing in found]

    def put(self, listings: Sequence[Listing]) -> None:
        """Each takes the place of any with its value. So another node learns of a renewal from the new row alone."""
        self._edit(listings, list(filter(None, map(self._stored, listings))))

    def drop(self, listings: Sequence[Listing]) -> None:
        self._edit([], listings)

    def expired(self, grace_seconds: int = 0) -> list[Listing]:
        return self._journal.where(LISTINGS, "expires BETWEEN 1 AND ?", int(time.time()) - grace_seconds)

    def of_owner(self, owner: str) -> list[Listing]:
        return self._journal.where(LISTINGS, "owner = ?", owner)

    def entries(self, owner: str | None) -> list[Listing]:
        """The allow and deny lists of one owner, or of all."""
        lists = sorted(key for key in self._sizes if key[0] not in EXPIRING and owner in (None, key[1]))
        condition = "list_name = ? AND owner = ? ORDER BY value"
        return [listing for key in lists for listing in self._journal.where(LISTINGS, condition, *key)]

    def user_changes(self) -> list[Listing]:
        """Oldest first."""
        return self._journal.where(LISTINGS, "owner = ? AND list_name = ? ORDER BY id", SITE, "user_changes")

    def sizes(self) -> Counter[tuple[ListName, str]]:
        """By list and owner."""
        return self._sizes

    def _stored(self, like: Listing) -> Listing | None:
        condition = "owner = ? AND list_name = ? AND value = ?"
        return next(iter(self._journal.where(LISTINGS, condition, like.owner, like.list_name, like.value)), None)

    def _make_room(self) -> None:
        """The longest list loses its oldest tenth, so an account that sends a flood displaces only its own."""
        while self._expiring > MOST_EXPIRING:
            key = max((key for key in self._sizes if key[0] in EXPIRING), key=self._sizes.__getitem__)
            condition = "list_name = ? AND owner = ? ORDER BY expires LIMIT ?"
            self.drop(self._journal.where(LISTINGS, condition, *key, 1 + self._sizes[key] // 10))

    def _edit(self, listed: Sequence[Listing], unlisted: Sequence[Listing]) -> None:
        if listed or unlisted:
            self._journal.write(listed=listed, unlisted=unlisted)
            self._edits.append((listed, unlisted))
            self._count(listed, unlisted)

    def _count(self, listed: Sequence[Listing], unlisted: Sequence[Listing]) -> None:
        for listings, change in ((listed, 1), (unlisted, -1)):
            for listing in listings:
                key = listing.list_name, listing.owner
                self._sizes[key] += change
                if listing.list_name in EXPIRING:
                    self._expiring += change
                else:
                    self._entries += change
                if not self._sizes[key]:
                    del self._sizes[key]
