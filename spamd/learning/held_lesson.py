"""What the learner keeps in memory of each lesson. The text that only people read stays in the journal."""

from functools import lru_cache
from sys import intern
from typing import cast

import msgspec

from spamd.bayes.classifier import HAM
from spamd.learning.known_names import NameSlots, name_slots
from spamd.store.lesson import Kind, Lesson
from spamd.store.tables import checksum


class Held(msgspec.Struct, frozen=True, gc=False):
    """The fields are a Lesson's."""

    id: int
    identity: bytes
    teacher: str
    source: str
    label: int
    fingerprint: int
    heading: int
    sketch: bytes
    weight: int
    disputed: int
    top_ups: bytes
    evicts: bytes
    tokens_crc: int
    time: int
    kind: Kind
    sender_traits: int
    round: int
    cost: int
    bounded: int
    sender_name: NameSlots  # Of good mail only.
    checksum: int  # Of the whole row, which can thus be removed even when it is damaged.


@lru_cache(maxsize=4096)
def _shared(number: int) -> int:
    """One object for a number that many lessons repeat, as `intern` gives for text."""
    return number


def hold(lesson: Lesson) -> Held:
    return Held(
        lesson.id,
        lesson.identity,
        intern(lesson.teacher),
        intern(lesson.source),
        lesson.label,
        lesson.fingerprint,
        lesson.heading,
        lesson.sketch,
        _shared(lesson.weight),
        lesson.disputed,
        lesson.top_ups,
        lesson.evicts,
        lesson.tokens_crc,
        lesson.time,
        cast(Kind, intern(lesson.kind)),
        _shared(lesson.sender_traits),
        _shared(lesson.round),
        _shared(lesson.cost),
        lesson.bounded,
        name_slots(lesson.sender) if lesson.label == HAM else (),
        checksum(lesson),
    )


def is_trapped(lesson: Lesson | Held) -> bool:
    return lesson.source == "trap" and lesson.kind == "observation"
