"""Which lessons count, and for how much. All of it follows from the set of lessons, in whatever order they came."""

from bisect import bisect_left, insort
from collections import Counter

from spamd.bayes.classifier import SPAM, UNIT
from spamd.bayes.tuning import LESSONS_TO_BE_READY
from spamd.learning.rounds import Rounds
from spamd.store.lesson import SITE, Lesson, unpack_numbers

_FROM_OTHERS = LESSONS_TO_BE_READY // 2


def _discard(ids: list[int], lesson_id: int) -> None:
    del ids[bisect_left(ids, lesson_id)]


def _file(lists: dict[str, list[int]], lesson: Lesson, wanted: bool) -> None:
    ids = lists.setdefault(lesson.teacher, [])
    (insort if wanted else _discard)(ids, lesson.id)
    if not ids:
        del lists[lesson.teacher]


def _overrules(label: int, lesson: Lesson) -> bool:
    return lesson.kind == "observation" and lesson.label != label


class ActiveLessons:
    """A lesson is active unless a later or weightier one about its message has replaced it, or another evicted it.

    So removing a lesson brings back whatever it replaced. An active lesson either teaches the site or is personal.
    Only those that teach hold weight or give top-ups. The pairs below are by label, and their ids are oldest first.
    """

    def __init__(self) -> None:
        self.by_id: dict[int, Lesson] = {}
        self.retired: set[int] = set()  # All that are not active.
        self.sizes = [0, 0]  # Of the active ones.
        self.observations: tuple[list[int], list[int]] = ([], [])
        self.reports: tuple[dict[str, list[int]], dict[str, list[int]]] = ({}, {})  # By user, the site included.
        self.teaching: tuple[list[int], list[int]] = ([], [])
        self.personal: tuple[dict[str, list[int]], dict[str, list[int]]] = ({}, {})
        self.disputed: tuple[list[int], list[int]] = ([], [])  # Rescues, and spam that waits for a second user.
        self.rounds = Rounds()
        self.changed: dict[int, Lesson] = {}  # Whose activity or weight may differ; the model empties this.
        self._newest = 0
        self._about: dict[bytes, int | tuple[int, ...]] = {}  # By message. A bare id spares most of them a tuple.
        self._evictors: dict[int, tuple[int, ...]] = {}
        self._received: dict[int, int] = {}
        self._personal: set[int] = set()
        self._taught: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
        self._trapped = [0, 0]

    def add(self, lesson: Lesson) -> None:
        self.by_id[lesson.id] = lesson
        self.retired.add(lesson.id)
        self._newest = max(self._newest, lesson.id)
        others = self.about(lesson.identity)
        self._about[lesson.identity] = tuple(sorted((*others, lesson.id))) if others else lesson.id
        evicted_ids = unpack_numbers(lesson.evicts) if lesson.evicts else []
        for evicted in evicted_ids:
            self._evictors[evicted] = (*self._evictors.get(evicted, ()), lesson.id)
        self._review(evicted_ids + self._rivals(lesson))

    def remove(self, lesson: Lesson) -> None:
        if self.is_active(lesson.id):
            self._set_active(lesson, False)
        del self.by_id[lesson.id]
        self.retired.remove(lesson.id)
        if remaining := tuple(i for i in self.about(lesson.identity) if i != lesson.id):
            self._about[lesson.identity] = remaining
        else:
            del self._about[lesson.identity]
        evicted_ids = unpack_numbers(lesson.evicts)
        for evicted in evicted_ids:
            if others := tuple(i for i in self._evictors.pop(evicted, ()) if i != lesson.id):
                self._evictors[evicted] = others
        self._review(self._rivals(lesson) + evicted_ids)

    def add_top_ups(self, lesson: Lesson) -> None:
        """Replace a lesson that teaches by its finished form, which differs only in having top-ups."""
        self.by_id[lesson.id] = lesson
        self._give(lesson, 1)

    def about(self, identity: bytes) -> tuple[int, ...]:
        """Everyone's lessons on a message, oldest first."""
        ids = self._about.get(identity, ())
        return (ids,) if isinstance(ids, int) else ids

    def versions(self, identity: bytes, teacher: str) -> list[Lesson]:
        """Every lesson that a user has given on a message, oldest first."""
        return [x for x in map(self.by_id.__getitem__, self.about(identity)) if x.teacher == teacher]

    def current(self, identity: bytes, teacher: str) -> Lesson | None:
        return next((x for x in self.versions(identity, teacher) if x.id not in self.retired), None)

    def replaced_by(self, new: Lesson) -> list[Lesson]:
        """The active lessons that adding this one would replace."""
        about = (self.by_id[i] for i in self.about(new.identity) if i not in self.retired)
        overrules = new.kind == "administrator"
        return [x for x in about if x.teacher == new.teacher or (overrules and _overrules(new.label, x))]

    def is_active(self, lesson_id: int) -> bool:
        return lesson_id in self.by_id and lesson_id not in self.retired

    def is_personal(self, lesson_id: int) -> bool:
        return lesson_id in self._personal

    def was_evicted(self, lesson_id: int) -> bool:
        return lesson_id in self._evictors

    def weight(self, lesson_id: int) -> int:
        if not self.is_active(lesson_id) or lesson_id in self._personal:
            return 0
        own = self.by_id[lesson_id].weight
        return max(own, min(UNIT, own + self._received.get(lesson_id, 0)))

    def newest(self) -> int:
        """The highest id, or 0."""
        if self._newest not in self.by_id:
            self._newest = max(self.by_id, default=0)
        return self._newest

    def round_for(self, new: Lesson) -> int:
        """Each label has its own rounds. Its newest lesson either teaches, or waits for a second user."""
        newest = self.teaching[new.label][-1:] + self.disputed[new.label][-1:]
        return self.rounds.next_round(self.by_id[max(newest)].round if newest else 0, new.time)

    def taught(self, label: int) -> int:
        """The lessons that count towards readiness. A trap's do not, since anyone can send to one."""
        return len(self.teaching[label]) - self._trapped[label]

    def stands_alone(self, teacher: str, label: int) -> bool:
        """Whether everyone else together has taught less than half of what the site needs."""
        return self.taught(label) - self._taught[label][teacher] < _FROM_OTHERS

    def sole_teacher(self, label: int) -> str | None:
        """The user, if there is one, on whose word alone the site knows this label."""
        if len(teachers := self._taught[label]) > _FROM_OTHERS:
            return None
        return next((user for user in teachers if user != SITE and self.stands_alone(user, label)), None)

    def reporters(self) -> set[str]:
        return {*self.reports[0], *self.reports[1]} - {SITE}

    def longest_retired(self, count: int) -> list[Lesson]:
        """Inactive lessons, in an order in which removing them brings nothing back."""

        def retired_by(lesson: Lesson) -> tuple[int, int]:
            return min((*self._replacers(lesson), *self._evictors.get(lesson.id, ()))), lesson.id

        return sorted((self.by_id[i] for i in self.retired), key=retired_by)[:count]

    def _rivals(self, lesson: Lesson) -> list[int]:
        """The lessons whose activity may depend on this one, and itself."""
        ids = self.about(lesson.identity)
        return [i for i in ids if lesson.teacher in (SITE, self.by_id[i].teacher)]

    def _replacers(self, lesson: Lesson) -> list[int]:
        """Its user's later lessons about the message. The administrator's also replace contrary observations."""
        return [
            other.id
            for other in map(self.by_id.__getitem__, self.about(lesson.identity))
            if (other.teacher == lesson.teacher and other.id > lesson.id)
            or (other.kind == "administrator" and other.id > lesson.id and _overrules(other.label, lesson))
        ]

    def _review(self, ids: list[int]) -> None:
        for lesson_id in ids:
            if lesson := self.by_id.get(lesson_id):
                active = lesson_id not in self._evictors and not self._replacers(lesson)
                if active == (lesson_id in self.retired):
                    self._set_active(lesson, active)

    def _set_active(self, lesson: Lesson, active: bool) -> None:
        update = insort if active else _discard
        (self.retired.remove if active else self.retired.add)(lesson.id)
        self.changed[lesson.id] = lesson
        self.sizes[lesson.label] += 1 if active else -1
        if lesson.kind == "observation":
            update(self.observations[lesson.label], lesson.id)
        else:
            _file(self.reports[lesson.label], lesson, active)
        if lesson.disputed and lesson.sketch and not (lesson.label == SPAM and lesson.weight):
            update(self.disputed[lesson.label], lesson.id)
        # Each lesson is personal first and last, and teaches in between if its round has room.
        if active:
            self._set_personal(lesson, True)
        for moved, teaches in (self.rounds.add if active else self.rounds.remove)(lesson):
            if moved.weight:
                self._set_teaching(self.by_id[moved.id], teaches)
        if not active:
            self._set_personal(lesson, False)

    def _set_personal(self, lesson: Lesson, personal: bool) -> None:
        (self._personal.add if personal else self._personal.remove)(lesson.id)
        _file(self.personal[lesson.label], lesson, personal)

    def _set_teaching(self, lesson: Lesson, teaches: bool) -> None:
        sign = 1 if teaches else -1
        self._set_personal(lesson, not teaches)
        (insort if teaches else _discard)(self.teaching[lesson.label], lesson.id)
        self.changed[lesson.id] = lesson
        if lesson.is_trapped:
            self._trapped[lesson.label] += sign
        else:
            taught = self._taught[lesson.label]
            taught[lesson.teacher] += sign
            if not taught[lesson.teacher]:
                del taught[lesson.teacher]
        self._give(lesson, sign)

    def _give(self, lesson: Lesson, sign: int) -> None:
        if lesson.top_ups:
            numbers = unpack_numbers(lesson.top_ups)
            for target, weight in zip(numbers[::2], numbers[1::2], strict=True):
                if received := self._received.pop(target, 0) + sign * weight:
                    self._received[target] = received
                if target in self.by_id:
                    self.changed[target] = self.by_id[target]
