"""What a scan is asked, and what it answers."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

UNSURE_SCORE = 0.0


class Envelope(Struct, gc=False):
    """What the transport knows about a message."""

    interface: str
    user: str | None = None  # Named by the client, and standing in for the recipients.
    sender: str = ""
    recipients: Sequence[str] = ()
    client_address: str = ""
    queue_id: str = ""


class Verdict(Struct, frozen=True, gc=False):
    label: Literal["ham", "unsure", "spam"]
    score: float  # Points, to one decimal. The label is spam exactly when this is SPAM_SCORE or more.
    log_odds: float
    rule: str  # LOOKS_HAM, LOOKS_UNSURE, LOOKS_SPAM, NOT_READY, REPORTED_*, GTUBE, ALLOWED, DENIED or UNSCANNED.
    action: Literal["deliver", "quarantine", "reject"] = "deliver"


class Clue(Struct, frozen=True):
    field: str
    text: str
    weight: float  # Log-odds; positive is spammy.
    points: float


class Explanation(Struct, frozen=True):
    verdict: Verdict
    shares: dict[str, float]  # Points by field or rule. They add up to the score.
    clues: list[Clue]  # Strongest first.
    subject: str
    sender: str
    passages: list[tuple[str, float]]  # The text as it was read, in order, each piece with its log-odds.
