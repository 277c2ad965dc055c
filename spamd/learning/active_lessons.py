"""Which lessons count, and for how much. All of it follows from the set of lessons, in whatever order they came."""

from bisect import bisect_left, insort
from collections import Counter

from spamd.bayes.classifier import UNIT
from spamd.store.lesson import SITE, Lesson, unpack_numbers

# The administrator's lessons count a tenth when the heaviest contributor is chosen, so a flood displaces few.
_SITE_PRIVILEGE = 10


def _discard(ids: list[int], lesson_id: int) -> None:
    del ids[bisect_left(ids, lesson_id)]


class ActiveLessons:
    """A lesson is active unless its user has relabelled the message since, or another lesson evicted it.

    So removing a lesson brings back whatever it replaced. Only active lessons hold weight or give top-ups.
    """

    def __init__(self) -> None:
        self.by_id: dict[int, Lesson] = {}
        self.active: set[int] = set()
        self.sizes = [0, 0]  # Active lessons by label.
        self.teaching: tuple[list[int], list[int]] = ([], [])  # Those with weight of their own, oldest first.
        self.changed: set[int] = set()  # Whose activity or weight may differ; the model empties this.
        self._newest = 0
        self._versions: dict[tuple[bytes, str], list[int]] = {}
        self._evictors: dict[int, list[int]] = {}
        self._received: Counter[int] = Counter()
        self._disputes: Counter[tuple[str, int]] = Counter()
        self._by_teacher: tuple[dict[str, list[int]], dict[str, list[int]]] = ({}, {})

    def add(self, lesson: Lesson) -> None:
        self.by_id[lesson.id] = lesson
        self._newest = max(self._newest, lesson.id)
        versions = self._versions.setdefault((lesson.identity, lesson.teacher), [])
        affected = [*versions[-1:], lesson.id]
        insort(versions, lesson.id)
        if lesson.evicts:
            for evicted in unpack_numbers(lesson.evicts):
                self._evictors.setdefault(evicted, []).append(lesson.id)
                affected.append(evicted)
        self._review(affected)

    def remove(self, lesson: Lesson) -> None:
        if lesson.id in self.active:
            self._set_active(lesson, False)
        del self.by_id[lesson.id]
        versions = self._versions[lesson.identity, lesson.teacher]
        _discard(versions, lesson.id)
        if not versions:
            del self._versions[lesson.identity, lesson.teacher]
        evicted_ids = unpack_numbers(lesson.evicts)
        for evicted in evicted_ids:
            self._evictors[evicted].remove(lesson.id)
            if not self._evictors[evicted]:
                del self._evictors[evicted]
        self._review(versions[-1:] + evicted_ids)

    def add_top_ups(self, lesson: Lesson) -> None:
        """Replace an active lesson by its finished form, which differs only in having top-ups."""
        self.by_id[lesson.id] = lesson
        self._give(lesson, 1)

    def versions(self, identity: bytes, teacher: str) -> list[Lesson]:
        """Every lesson that a user has given on a message, oldest first."""
        return [self.by_id[lesson_id] for lesson_id in self._versions.get((identity, teacher), ())]

    def current(self, identity: bytes, teacher: str) -> Lesson | None:
        versions = self._versions.get((identity, teacher))
        return self.by_id[versions[-1]] if versions and versions[-1] in self.active else None

    def weight(self, lesson_id: int) -> int:
        if lesson_id not in self.active:
            return 0
        return min(UNIT, self.by_id[lesson_id].weight + self._received.get(lesson_id, 0))

    def newest(self) -> int:
        """The highest id, or 0."""
        if self._newest not in self.by_id:
            self._newest = max(self.by_id, default=0)
        return self._newest

    def was_evicted(self, lesson_id: int) -> bool:
        return lesson_id in self._evictors

    def size_of(self, teacher: str, label: int) -> int:
        return len(self._by_teacher[label].get(teacher, ()))

    def strikes(self, teacher: str, label: int) -> int:
        """By how many a user's disputed reports of one label outnumber the rest."""
        return 2 * self._disputes[teacher, label] - self.size_of(teacher, label)

    def teachers(self) -> set[str]:
        return {*self._by_teacher[0], *self._by_teacher[1]}

    def to_evict(self, label: int, count: int) -> list[int]:
        """The oldest lessons of the heaviest contributor."""
        contributors = self._by_teacher[label]
        site = contributors.get(SITE, [])
        heaviest = max((ids for ids in contributors.values() if ids is not site), key=len, default=site)
        return (heaviest if len(heaviest) * _SITE_PRIVILEGE >= len(site) else site)[:count]

    def longest_retired(self, count: int) -> list[Lesson]:
        """Inactive lessons, in an order in which removing them brings nothing back."""

        def retired_by(lesson: Lesson) -> int:
            versions = self._versions[lesson.identity, lesson.teacher]
            successor = bisect_left(versions, lesson.id) + 1
            return min(versions[successor : successor + 1] + self._evictors.get(lesson.id, []))

        return sorted((self.by_id[i] for i in self.by_id.keys() - self.active), key=retired_by)[:count]

    def _review(self, ids: list[int]) -> None:
        for lesson_id in ids:
            if lesson := self.by_id.get(lesson_id):
                active = self._versions[lesson.identity, lesson.teacher][-1] == lesson_id
                active &= lesson_id not in self._evictors
                if active != (lesson_id in self.active):
                    self._set_active(lesson, active)

    def _set_active(self, lesson: Lesson, active: bool) -> None:
        sign, update = (1, insort) if active else (-1, _discard)
        (self.active.add if active else self.active.remove)(lesson.id)
        self.changed.add(lesson.id)
        self.sizes[lesson.label] += sign
        if lesson.disputed:
            self._disputes[lesson.teacher, lesson.label] += sign
        if lesson.weight:
            update(self.teaching[lesson.label], lesson.id)
        own = self._by_teacher[lesson.label].setdefault(lesson.teacher, [])
        update(own, lesson.id)
        if not own:
            del self._by_teacher[lesson.label][lesson.teacher]
        self._give(lesson, sign)

    def _give(self, lesson: Lesson, sign: int) -> None:
        if lesson.top_ups:
            numbers = unpack_numbers(lesson.top_ups)
            for target, weight in zip(numbers[::2], numbers[1::2], strict=True):
                self._received[target] += sign * weight
                self.changed.add(target)
                if not self._received[target]:
                    del self._received[target]
