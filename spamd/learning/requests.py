"""What workers ask of the learner, what they are told, and the frames that carry it."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from spamd.learning.history import Selection
from spamd.store.lesson import Sample
from spamd.store.listing import Listing


class Learned(Struct, frozen=True, array_like=True):
    outcome: Literal["learned", "relabelled", "duplicate"]
    personal: bool  # It counts for its user alone, and adds nothing to the site's model.


class Receipt(Struct, frozen=True):
    outcome: Literal["learned", "relabelled", "duplicate", "forgotten", "unknown"]
    before: float  # Log-odds for the teaching user.
    after: float
    score_before: float  # Points, as a scan gives them.
    score_after: float
    personal: bool = False


class Status(Struct, frozen=True):
    ready: bool
    lessons: dict[str, int]  # By label.
    needs: dict[str, int]  # Lessons of each label still needed to be ready.
    sole_teachers: list[str]  # If there are any, mail for every other user is not judged yet.
    digest: str
    users: int  # With a personal layer.
    last_feedback: float | None
    store: Literal["sqlite", "postgresql"]
    store_bytes: int
    table_fill: float
    lag_seconds: float
    generation: str  # Changes whenever the store is created or restored.


class _Request(msgspec.Struct, frozen=True, array_like=True, tag=True):
    pass


class Learn(_Request, frozen=True):
    samples: list[Sample]
    label: int
    teacher: str
    source: str
    observed: bool = False  # Seen in how mail was filed or addressed, rather than said by anyone.


class Forget(_Request, frozen=True):
    identities: list[bytes]
    teacher: str
    former_names: list[str] = []  # Under which that user also has lessons.


class Undo(_Request, frozen=True):
    selection: Selection
    limit: int


class AddListings(_Request, frozen=True):
    listings: list[Listing]


class RemoveListings(_Request, frozen=True):
    listings: list[Listing]


class RenameUser(_Request, frozen=True):
    old: str
    new: str


class EraseUser(_Request, frozen=True):
    name: str


class GetEntries(_Request, frozen=True):
    owner: str | None


class GetUsers(_Request, frozen=True):
    pass


class GetUserChanges(_Request, frozen=True):
    pass


class ListHistory(_Request, frozen=True):
    selection: Selection
    limit: int


class GetStatus(_Request, frozen=True):
    pass


Update = Learn | Forget | Undo | AddListings | RemoveListings | RenameUser | EraseUser
Query = ListHistory | GetStatus | GetEntries | GetUsers | GetUserChanges
Request = Update | Query


def frame(value: Any) -> bytes:
    payload = msgspec.msgpack.encode(value)
    return len(payload).to_bytes(4) + payload


def take_frames(buffer: bytearray) -> list[bytes]:
    """Remove the complete frames from the start of `buffer` and return their payloads."""
    payloads, start = [], 0
    while (end := start + 4 + int.from_bytes(buffer[start : start + 4])) <= len(buffer):
        payloads.append(bytes(buffer[start + 4 : end]))
        start = end
    del buffer[:start]
    return payloads
