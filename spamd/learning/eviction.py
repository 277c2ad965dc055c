"""Choose the lessons that make room when a class is full: those that the site will miss least."""

import random

from spamd.bayes.classifier import UNIT
from spamd.learning.active_lessons import ActiveLessons
from spamd.store.lesson import SITE, Lesson, unpack_numbers

_MOST_EVICTIONS = 8  # For one lesson, after the cap has been lowered.
_COMPARED = 8
_LIGHT = UNIT // 50
# Of the cap: how much one user's personal lessons may take from lessons that have weight, and from light ones.
_PERSONAL_SHARES = 0.02, 0.5
# The administrator's lessons count a tenth when the heaviest contributor is chosen, so a flood displaces few.
_SITE_PRIVILEGE = 10


def to_evict(lessons: ActiveLessons, new: Lesson, cap: int) -> list[int]:
    """An observation names itself if there are only reports to choose from."""
    chosen: list[int] = []
    if (excess := lessons.sizes[new.label] + 1 - cap) > 0:
        dice = random.Random(new.identity)
        for _ in range(min(excess, _MOST_EVICTIONS)):
            if (victim := _victim(lessons, new, cap, dice, chosen)) is not None:
                chosen.append(victim)
    return chosen


def _victim(lessons: ActiveLessons, new: Lesson, cap: int, dice: random.Random, chosen: list[int]) -> int | None:
    """Observations go first. But a user whose lessons have stopped teaching the site mostly replaces their own."""

    def lightest(ids: list[int]) -> int | None:
        half = -(-len(ids) // 2)
        older = [ids[i] for i in sorted(dice.sample(range(half), min(half, _COMPARED)))]
        return min((i for i in older if i not in chosen), key=lambda i: _worth(lessons, i), default=None)

    personal = lessons.personal[new.label].get(new.teacher, [])
    own = next((i for i in personal if i not in chosen), None)
    if own is not None and lessons.by_id[own].kind == "observation":
        return own
    victim = lightest(lessons.observations[new.label])
    if new.kind == "observation":
        return new.id if victim is None and new.id not in chosen else victim
    if victim is None:
        victim = lightest(_heaviest_contributor(lessons, new.label))
    is_light = victim is not None and _worth(lessons, victim) < _LIGHT
    return own if own is not None and len(personal) >= cap * _PERSONAL_SHARES[is_light] else victim


def _heaviest_contributor(lessons: ActiveLessons, label: int) -> list[int]:
    reports = lessons.reports[label]
    site = reports.get(SITE, [])
    heaviest = max((ids for ids in reports.values() if ids is not site), key=len, default=site)
    return heaviest if len(heaviest) * _SITE_PRIVILEGE >= len(site) else site


def _worth(lessons: ActiveLessons, lesson_id: int) -> int:
    """The top-ups that a lesson gave go with it."""
    weight = lessons.weight(lesson_id)
    return weight and weight + sum(unpack_numbers(lessons.by_id[lesson_id].top_ups)[1::2])
