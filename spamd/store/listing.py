"""The journal's other kind of row: one value on one of a user's lists."""

import hashlib
from typing import Literal

import msgspec

from spamd.store.lesson import SITE

# `correspondents` are addresses that the user has written to, and `sent` the Message-IDs of what they wrote.
# Both hold only keyed hashes. The site's `user_changes` tell a cluster's nodes of renamed and erased users.
ListName = Literal["allow", "deny", "correspondents", "sent", "user_changes"]
EXPIRING = ("correspondents", "sent", "user_changes")
LONGEST_VALUE = 320  # In bytes.


class Listing(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: int
    list_name: ListName
    owner: str  # The user, or SITE.
    value: str
    expires: int  # In Unix time; 0 is never.


def memo(key: bytes, *facts: bytes | str | int, expires: int = 0) -> Listing:
    """Lets the store recognise these facts again without holding them.

    Memos are on the site's own `sent` list, which is otherwise empty. So any release of this format can load them.
    """
    return Listing(0, "sent", SITE, hashlib.blake2s(repr(facts).encode(), digest_size=8, key=key).hexdigest(), expires)
