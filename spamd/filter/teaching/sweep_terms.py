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


class Signs(Struct, frozen=True):
    """What a mailbox shows of some messages, besides their label. The daemon adds what their headers show."""

    moves_only: bool = False  # They are young or unread, so they teach only if they prove to have been moved.
    answered: bool = False  # Or flagged.
    good_folder: bool = False  # The user keeps good mail there.
    from_junk: bool = False  # They are new in the inbox and read, and mail has left Junk.


class Observed(Struct, frozen=True, omit_defaults=True):
    outcome: str
    problem: str = ""  # Why it is unreadable.
