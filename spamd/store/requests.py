"""What workers ask of the learner, and the frames that carry it."""

from typing import Any

import msgspec

from spamd.store.lesson import Sample
from spamd.store.reports import Selection


class _Request(msgspec.Struct, frozen=True, array_like=True, tag=True):
    pass


class Learn(_Request, frozen=True):
    samples: list[Sample]
    label: int
    teacher: str
    source: str


class Forget(_Request, frozen=True):
    identities: list[bytes]
    teacher: str


class Undo(_Request, frozen=True):
    selection: Selection
    limit: int


class ListHistory(_Request, frozen=True):
    selection: Selection
    limit: int


class GetStatus(_Request, frozen=True):
    pass


Request = Learn | Forget | Undo | ListHistory | GetStatus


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
