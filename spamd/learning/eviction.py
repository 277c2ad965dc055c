"""Choose the lessons that make room when a class is full: those that the site will miss least."""

import random

from spamd.bayes.weighting import UNIT
from spamd.learning.active_lessons import ActiveLessons
from spamd.store.lesson import SITE, Lesson, unpack_numbers

_MOST_EVICTIONS = 8  # For one lesson, after the cap has been lowered.
_COMPARED = 8
_LIGHT = UNIT // 10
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
    if (observed := lightest(lessons.observations[new.label])) is not None:
        is_spared = len(personal) >= (cap // 2 if _worth(lessons, observed) < _LIGHT else cap // _SITE_PRIVILEGE)
        return own if own is not None and is_spared and new.kind != "observation" else observed
    if new.kind == "observation":
        return None if new.id in chosen else new.id
    reports = lessons.reports[new.label]
    site = reports.get(SITE, [])
    heaviest = max((ids for ids in reports.values() if ids is not site), key=len, default=site)
    return lightest(heaviest if len(heaviest) * _SITE_PRIVILEGE >= len(site) else site)


def _worth(lessons: ActiveLessons, lesson_id: int) -> int:
    """The top-ups that a lesson gave go with it."""
    weight = lessons.weight(lesson_id)
    return weight and weight + sum(unpack_numbers(lessons.by_id[lesson_id].top_ups)[1::2])
