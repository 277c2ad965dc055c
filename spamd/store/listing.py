"""The journal's other kind of row: one value on one of a user's lists."""

from typing import Literal

import msgspec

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
