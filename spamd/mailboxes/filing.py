"""What a message's folder and flags say of it, in whichever store it is kept. The sweep and Dovecot's hook share this.

A lesson needs a sign that a person judged the message, and a folder that we do not know says nothing.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

from spamd.mailboxes.files import Item
from spamd.mailboxes.folder_names import Role, decode_folder_name, plain_name, role_of

Filing = Literal["kept", "junk", "sent", "undecided"]

# IMAP's flags and keywords, in lower case. Mail programs set the junk keywords by themselves, so those never teach.
_DISCARDED = {"\\deleted", "\\draft"}
_ANSWERED = {"\\answered", "\\flagged"}
_CALLED_JUNK = {"$junk", "junk", "$phishing"}
FLAGS = {"\\seen"} | _DISCARDED | _ANSWERED | _CALLED_JUNK
# People read what they then put in these, so there even reading is no sign of good mail.
_DOUBTFUL = re.compile(
    r"(spam|junk|scam)(?!(?-i:[a-z]{4}))|blocked|unwanted|unerw.nscht|垃圾|quarant|phish|virus|expunged|^notes$", re.I
)


class Folder(NamedTuple):
    use: Literal["inbox", "archive", "junk", "sent", "unknown"]
    name: str  # The same however a store spells it.


class Filed(NamedTuple):
    path: str  # Of its folder, as the store spells it.
    name: str  # Finds it in the folder.
    key: str  # Stays the same when its flags change.
    folder: Folder
    filing: Filing
    is_answered: bool  # Or flagged.


class Mailbox(Protocol):
    """One user's folders, which can be read while it is open. A message that has gone meanwhile is passed over."""

    user: str
    origin: str  # Tells it from any other mailbox, in every run.
    has_pop3: bool  # Its user can fetch mail by POP3, which marks all of the inbox as read.

    def open(self) -> AbstractContextManager[object]:
        """Every failure inside it becomes a SpamdError."""

    def listing(self) -> Iterator[Filed]: ...

    def arrivals(self, messages: Sequence[Filed]) -> Iterator[tuple[Filed, float]]: ...

    def read(self, messages: Sequence[Filed], max_bytes: int) -> Iterator[tuple[Filed, Item]]: ...


def folder_of(levels: Sequence[str], special_uses: Sequence[Role | None] = (None,)) -> Folder | None:
    """None if nothing in it teaches. The special uses are those of each folder above it, and last its own."""
    if not (levels := levels[1:] if levels and levels[0].upper() == "INBOX" else levels):
        return Folder("inbox", "")
    name, roles = plain_name("/".join(levels)).replace(".", "/"), [role_of(level) for level in levels]
    if special_uses[-1] == "junk" or roles == ["junk"]:
        return Folder("junk", name)
    if "sent" in (roles[0], *special_uses):
        return Folder("sent", name)
    if {*roles, *special_uses} - {None, "archive"} or any(_DOUBTFUL.search(decode_folder_name(x)) for x in levels):
        return None
    is_archive = special_uses[-1] == "archive" or (roles[0] == "archive" and all(x[:4].isdigit() for x in levels[1:]))
    return Folder("archive" if is_archive else "unknown", name)


def filing_of(folder: Folder, flags: Collection[str]) -> tuple[Filing, bool] | None:
    """And whether it is answered. None if it teaches nothing, even by having been moved here."""
    is_answered = bool(_ANSWERED.intersection(flags))
    if _DISCARDED.intersection(flags):
        return None
    if folder.use == "sent":
        return "sent", False
    if folder.use == "junk":
        return "undecided" if is_answered else "junk", is_answered
    if _CALLED_JUNK.intersection(flags) and not is_answered:
        return None
    return "kept" if is_answered or "\\seen" in flags else "undecided", is_answered
