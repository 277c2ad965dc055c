"""What callers ask the store and what it reports. Light enough for the command line to import."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Label = Literal["ham", "spam"]
_Number = Annotated[int, Meta(ge=0, lt=1 << 62)]
SITE = ""  # The user of the administrator's lessons.


class Receipt(Struct, frozen=True):
    outcome: Literal["learned", "relabelled", "duplicate", "forgotten", "unknown"]
    before: float = 0.0  # Log-odds for the teaching user.
    after: float = 0.0


class Selection(Struct, frozen=True, forbid_unknown_fields=True):
    """Lessons that meet every condition given."""

    user: str | None = None  # SITE selects the administrator's; None, everyone's.
    since: float | None = None  # Unix time.
    label: Label | None = None
    source: str | None = None
    ids: list[_Number] | None = None
    up_to: _Number | None = None  # The highest id, so that a confirmed undo spares what arrived after its preview.
    last: _Number | None = None  # Only the latest N of those.


class Entry(Struct, frozen=True):
    id: int  # Rises with time, and fits a JavaScript number.
    time: float
    user: str
    source: str
    label: Label
    identity: str  # Hexadecimal, as in the log.
    weight: float  # Held in the site model, from 0 to 1.
    state: Literal["active", "relabelled", "evicted"]


class History(Struct, frozen=True):
    """The counts cover the whole selection; the entries are its newest."""

    total: int
    ham: int
    spam: int
    users: int
    entries: list[Entry]


class Status(Struct, frozen=True):
    ready: bool
    lessons: dict[str, int]  # By label.
    needs: dict[str, int]  # Lessons of each label still needed to be ready.
    digest: str
    users: int  # With a personal layer.
    last_feedback: float | None
    store: Literal["sqlite", "postgresql"]
    store_bytes: int
    table_fill: float
    lag_seconds: float
