"""Keeps shared memory equal to the sum of the active lessons."""

import hashlib
from collections import Counter
from collections.abc import Callable

import msgspec
import numpy as np

from spamd.bayes.classifier import Classifier
from spamd.learning.active_lessons import ActiveLessons
from spamd.learning.shared_memory import Memory, owner_code
from spamd.store.lesson import Lesson
from spamd.store.snapshot import Snapshot
from spamd.tokens.tokenizer import unpack


class Model:
    def __init__(
        self,
        memory: Memory,
        key: bytes,
        lessons: ActiveLessons,
        tokens: Callable[[Lesson], bytes],
        start: Snapshot | None,
    ) -> None:
        """Bring `start` level with the lessons aside, then publish it: workers may be scanning meanwhile."""
        self.memory, self.key, self.lessons, self._tokens = memory, key, lessons, tokens
        counts, totals, weights = start or (np.zeros(memory.counts.shape, np.uint32), np.zeros_like(memory.totals), {})
        self.weights: dict[int, int] = weights  # As the counts have them.
        self.by_teacher: Counter[tuple[str, int]] = Counter()  # Those weights by user and label.
        self.by_label = [0, 0]
        self._placed: dict[int, tuple[int, Lesson]] = {}  # Each active lesson, with its row in the index.
        self._digest = ""

        aside = Classifier(counts, totals)
        for lesson in lessons.by_id.values():
            self._account(lesson, weights.get(lesson.id, 0))
            self._reweigh(lesson, aside)
        memory.key[:] = key
        memory.counts[:], memory.totals[:] = counts, totals
        # Reports must hold while a learner is replaced, so their rows stay where they are.
        kept, self._free_rows = memory.index.retain(lessons.active)
        for lesson_id, row in kept.items():
            self._place(row, lessons.by_id[lesson_id])
        for lesson_id in lessons.active - kept.keys():
            self._place(self._new_row(), lessons.by_id[lesson_id])
        lessons.changed.clear()
        self.settle()

    def settle(self) -> None:
        """Apply the changes to the lessons. The tokens of removed lessons must still be readable."""
        lessons = self.lessons
        for lesson_id in lessons.changed:
            if lesson_id in self._placed:
                row, lesson = self._placed[lesson_id]
                self._reweigh(lesson, self.memory.classifier)
                if lesson_id not in lessons.active:
                    self.memory.index.drop(row)
                    self._free_rows.append(row)
                    del self._placed[lesson_id]
            elif lesson_id in lessons.active:
                lesson = lessons.by_id[lesson_id]
                self._reweigh(lesson, self.memory.classifier)
                self._place(self._new_row(), lesson)
        if lessons.changed:
            lessons.changed.clear()
            self._digest = ""
        self.memory.taught[0], self.memory.taught[1] = map(len, lessons.teaching)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.memory.counts, self.memory.totals, self.weights)

    def digest(self) -> str:
        """A hash of all that decides a verdict."""
        if not self._digest:
            digest = hashlib.sha256(self.key)
            digest.update(self.memory.counts.data)
            digest.update(self.memory.totals.data)
            active = (self.lessons.by_id[lesson_id] for lesson_id in sorted(self.lessons.active))
            reports = [(x.identity, x.teacher, x.label, x.fingerprint, x.sketch, x.weight > 0) for x in active]
            digest.update(msgspec.msgpack.encode(reports))
            self._digest = digest.hexdigest()[:32]
        return self._digest

    def fill(self) -> float:
        sample = self.memory.counts[: 1 << 16].view(np.uint64)  # Hashes fall evenly, so a part tells of the whole.
        return int(np.count_nonzero(sample)) / len(sample)

    def _new_row(self) -> int:
        return self._free_rows.pop() if self._free_rows else len(self._placed)

    def _place(self, row: int, lesson: Lesson) -> None:
        self.memory.index.put(row, lesson, owner_code(lesson.teacher))
        self._placed[lesson.id] = row, lesson

    def _reweigh(self, lesson: Lesson, classifier: Classifier) -> None:
        weight = self.lessons.weight(lesson.id)
        if change := weight - self.weights.get(lesson.id, 0):
            tokens = unpack(self._tokens(lesson))
            classifier.add(tokens.values, lesson.label, change)
            if weight in (0, change):  # Traits count once for each lesson that has any weight.
                classifier.add_traits(tokens.traits, lesson.label, 1 if weight else -1)
            self._account(lesson, change)
            if weight:
                self.weights[lesson.id] = weight
            else:
                del self.weights[lesson.id]

    def _account(self, lesson: Lesson, change: int) -> None:
        key = lesson.teacher, lesson.label
        self.by_label[lesson.label] += change
        self.by_teacher[key] += change
        if not self.by_teacher[key]:
            del self.by_teacher[key]
