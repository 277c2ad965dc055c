"""What a message's folder and flags say of it, in whichever store it is kept."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

from spamd.mailboxes.files import Item
from spamd.mailboxes.folder_names import GOOD, Role, role_of

Filing = Literal["kept", "junk", "sent", "undecided"]
Place = Literal["inbox", "filed", "junk", "sent"]

# IMAP's flags and keywords, in lower case.
_DISCARDED = {"\\deleted", "\\draft"}
_WANTED = {"\\answered", "\\flagged"}
_CALLED_JUNK = {"$junk", "junk", "$phishing"}
_CALLED_GOOD = {"$notjunk", "notjunk", "nonjunk"}
FLAGS = {"\\seen"} | _DISCARDED | _WANTED | _CALLED_JUNK | _CALLED_GOOD
_DOUBTFUL = re.compile(r"(spam|junk)(?!(?-i:[a-z]))|quarant|phish|virus|^(expunged|notes)$", re.I)


class Filed(NamedTuple):
    folder: str
    name: str  # Finds it in the folder.
    key: str  # Stays the same when its flags change.
    filing: Filing


class OpenMailbox(Protocol):
    """One user's folders, read-only. A message that has gone meanwhile is passed over."""

    def listing(self) -> Iterator[Filed]: ...

    def arrivals(self, messages: Sequence[Filed]) -> Iterator[tuple[Filed, float]]: ...

    def read(self, messages: Sequence[Filed], max_bytes: int) -> Iterator[tuple[Filed, Item]]: ...


class Mailbox(Protocol):
    user: str
    origin: str  # Tells it from any other mailbox, in every run.

    def open(self) -> AbstractContextManager[OpenMailbox]:
        """Its failures, and those of what it gives, are SpamdErrors."""


def place_of(path: Sequence[str], marked: Role | None = None) -> Place | None:
    """None if the folder says nothing of its mail. `marked` is the special use of the folder or of one above it."""
    if not (path := path[1:] if path and path[0].upper() == "INBOX" else path):
        return "inbox"
    roles = [role_of(name) for name in path]
    if role := marked or roles[0]:
        is_spam = role == "junk" and not any(map(GOOD.fullmatch, path[1:]))
        return "junk" if is_spam else "sent" if role == "sent" else None
    # Archive/Spam, or Missed spam, may hold either kind.
    return None if any(roles) or any(map(_DOUBTFUL.search, path)) else "filed"


def filing_of(place: Place, flags: Collection[str]) -> Filing | None:
    if _DISCARDED.intersection(flags):
        return None
    if place == "sent":
        return "sent"
    if place == "junk":
        return "undecided" if (_WANTED | _CALLED_GOOD).intersection(flags) else "junk"
    if _CALLED_JUNK.intersection(flags) and not _CALLED_GOOD.intersection(flags):
        return None
    return "kept" if place == "filed" or "\\seen" in flags or _WANTED.intersection(flags) else "undecided"
