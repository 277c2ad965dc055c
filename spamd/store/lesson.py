"""What the journal holds. A lesson never changes: it is only added or removed."""

from array import array
from collections.abc import Iterable
from typing import Literal

import msgspec

Label = Literal["ham", "spam"]
Kind = Literal["administrator", "report", "observation"]
SITE = ""  # The user of the administrator's lessons.

LABELS: tuple[Label, Label] = ("ham", "spam")
SHOWN_CHARACTERS = 200  # Of a sender, a subject and a Message-ID.


class Sample(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """All that is kept of a message."""

    key: bytes  # The tokens mean nothing to a store with another key.
    identity: bytes
    fingerprint: int
    heading: int
    sketch: bytes
    tokens: bytes
    sender: str = ""
    subject: str = ""
    message_id: str = ""
    sender_traits: int = 0


class Lesson(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Each field is a column. A new one goes last, and its default is what the lessons of older formats get."""

    id: int  # Rises with each lesson, whatever the clock says.
    identity: bytes
    teacher: str  # The user, or SITE.
    source: str
    label: int
    fingerprint: int
    heading: int
    sketch: bytes  # Empty for kept mail, and for the site's lessons apart from rescues.
    weight: int  # Its own, before any top-up.
    disputed: int  # 1 if the site gave the other label. Spam then has no weight until a second user agrees.
    top_ups: bytes  # Numbers, in pairs: an older lesson's id and the weight added to it.
    evicts: bytes  # Numbers: the ids of lessons that made room for this one, or that this rescue took back.
    tokens_crc: int
    time: int  # When it was taught, in microseconds, by the clock of the node that took it.
    kind: Kind
    sender: str = ""
    subject: str = ""
    message_id: str = ""
    sender_traits: int = 0  # See bayes/traits.py.
    round: int = 0  # See learning/rounds.py. With none, it always teaches the site.
    cost: int = 0  # How much of its round it fills.
    bounded: int = 0  # 1 if it counts against its user's half of the round.

    @property
    def is_trapped(self) -> bool:
        return self.source == "trap" and self.kind == "observation"


LessonWithTokens = tuple[Lesson, bytes]


def kind_of(teacher: str, *, observed: bool = False) -> Kind:
    return "observation" if observed else "administrator" if teacher == SITE else "report"


def pack_numbers(numbers: Iterable[int]) -> bytes:
    return array("q", numbers).tobytes()


def unpack_numbers(packed: bytes) -> list[int]:
    return array("q", packed).tolist()
