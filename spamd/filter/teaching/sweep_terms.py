"""What the daemon tells a sweep. Apart from `sweeping`, so that the command need not load the filter."""

from typing import Literal

from msgspec import Struct

MOST_IN_TURN = 10  # Messages in one request, so that no user gets far ahead of the others.
Standing = Literal["on", "off", "invalid"]


class SweepTerms(Struct, frozen=True):
    generation: str  # Of the store.
    most_messages: int  # Of each kind, in one sweep.
    largest_message: int
    users: list[Standing]  # For each name that the sweep gave.


class Observed(Struct, frozen=True, omit_defaults=True):
    outcome: str
    problem: str = ""  # Why it is unreadable.
