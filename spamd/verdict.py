"""What a scan is asked, and what it answers."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from spamd.settings.schema import SPAM_SCORE

UNSURE_SCORE = 0.0
VerdictLabel = Literal["ham", "unsure", "spam"]
Action = Literal["deliver", "quarantine", "reject"]  # Mildest first.


class Envelope(Struct, gc=False):
    """What the transport knows about a message."""

    interface: str
    user: str | None = None  # Named by the client, and standing in for the recipients.
    sender: str = ""
    recipients: Sequence[str] = ()
    client_address: str = ""
    queue_id: str = ""
    login: str = ""  # The sender's, if a trusted mail server says that they logged in.
    is_guest: bool = False  # Whether the exact score and its reasons are withheld.


class SiteScore(Struct, frozen=True, gc=False):
    """What the shared model made of a message, before any user's own lessons and any rule."""

    score: float
    parts: list[float]  # Log-odds of each of the tokenizer's fields, then of the sender and the starting point.
    points_per_log_odds: float  # 0 until the model is ready.


class Verdict(Struct, frozen=True, array_like=True, gc=False):
    """The record stores this as it is, so a new field goes last and has a default."""

    label: VerdictLabel
    score: float  # Points, to one decimal. The label is spam exactly when this is required_score or more.
    rule: str  # See filter/rules.py.
    action: Action = "deliver"
    required_score: float = SPAM_SCORE
    log_odds: float = 0.0
    user: str | None = None  # Whose verdict it is.
    site: SiteScore | None = None  # None if the model was not asked.
    client_stamp: str = ""  # Only for a client in policy.allow_networks or policy.own_networks.
    shadow: bool = False
    flagged_by: str = ""  # policy.other_filter, if that called it spam.

    @property
    def is_spam(self) -> bool | None:
        """None if spamd gave no opinion."""
        return None if self.rule in ("NOT_READY", "SWITCHED_OFF") else self.label == "spam"


def verdict_fields(verdict: Verdict) -> dict[str, Any]:
    """As the API gives them."""
    return {
        "verdict": verdict.label,
        "score": verdict.score,
        "log_odds": verdict.log_odds,
        "rule": verdict.rule,
        "required_score": verdict.required_score,
    }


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
