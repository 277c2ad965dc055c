"""The site learns in rounds, and one user may fill only half of a round. Beyond that, their older lessons are personal.

So however much one user teaches, the site moves no further until other people have taught as much.
"""

from bisect import bisect_left, insort

from spamd.bayes import tuning
from spamd.bayes.classifier import UNIT
from spamd.store.lesson import Lesson

HALF_A_ROUND = tuning.HALF_A_ROUND * UNIT
_LONGEST_MICROSECONDS = 86_400_000_000  # So that a site where few people teach goes on learning.


def _id(lesson: Lesson) -> int:
    return lesson.id


def _discard(lessons: list[Lesson], lesson: Lesson) -> None:
    del lessons[bisect_left(lessons, lesson.id, key=_id)]


class Rounds:
    """Which of the lessons added to it are within their user's half. That does not depend on the order of adding."""

    def __init__(self) -> None:
        self._within: dict[int, list[Lesson]] = {}  # By round, oldest first.
        self._beyond: dict[tuple[int, str], list[Lesson]] = {}  # By round and user.

    def add(self, lesson: Lesson) -> list[tuple[Lesson, bool]]:
        """Return the lessons that have come within (True) or left (False), in order."""
        if not lesson.round:
            return [(lesson, True)]
        beyond = self._beyond.get((lesson.round, lesson.teacher))
        if lesson.bounded and beyond and lesson.id < beyond[-1].id:
            insort(beyond, lesson, key=_id)
            return []
        insort(self._within.setdefault(lesson.round, []), lesson, key=_id)
        return [(lesson, True), *self._balance(lesson)]

    def remove(self, lesson: Lesson) -> list[tuple[Lesson, bool]]:
        if not lesson.round:
            return [(lesson, False)]
        beyond = self._beyond.get((lesson.round, lesson.teacher))
        is_within = not (lesson.bounded and beyond and lesson.id <= beyond[-1].id)
        _discard(self._within[lesson.round] if is_within or not beyond else beyond, lesson)
        return [(lesson, False)] * is_within + self._balance(lesson)

    def next_round(self, latest: int, now: int) -> int:
        """Return `latest` unless it is over. A round is known by the time at which it began."""
        if 0 <= now - latest < _LONGEST_MICROSECONDS:
            within = self._within.get(latest, ())
            full = {x.teacher for x in within if (latest, x.teacher) in self._beyond}
            filled = HALF_A_ROUND * len(full) + sum(x.cost for x in within if x.teacher not in full or not x.bounded)
            if filled < 2 * HALF_A_ROUND:
                return latest
        while now in self._within:
            now -= 1
        return now

    def _balance(self, changed: Lesson) -> list[tuple[Lesson, bool]]:
        within, moves = self._within[changed.round], []
        if changed.bounded:
            key = changed.round, changed.teacher
            own, beyond = [x for x in within if x.teacher == key[1] and x.bounded], self._beyond.pop(key, [])
            room = HALF_A_ROUND - sum(x.cost for x in own)
            for oldest in own:
                if room >= 0:
                    break
                _discard(within, oldest)
                beyond.append(oldest)
                room += oldest.cost
                moves.append((oldest, False))
            while beyond and beyond[-1].cost <= room:
                insort(within, newest := beyond.pop(), key=_id)
                room -= newest.cost
                moves.append((newest, True))
            if beyond:
                self._beyond[key] = beyond
        if not within:
            del self._within[changed.round]
        return moves
