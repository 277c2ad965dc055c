"""The journal's other kind of row: one value on one of a user's lists."""

from typing import Literal

import msgspec

# `correspondents` are addresses that the user has written to, and `sent` the Message-IDs of what they wrote.
ListName = Literal["allow", "deny", "correspondents", "sent"]
EXPIRING = ("correspondents", "sent")  # These hold only keyed hashes.
LONGEST_VALUE = 320  # In bytes.


class Listing(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: int
    list_name: ListName
    owner: str  # The user, or SITE.
    value: str
    expires: int  # In Unix time; 0 is never.
