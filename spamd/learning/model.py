"""Keeps shared memory equal to the sum of the active lessons."""

import hashlib
from collections.abc import Callable

import msgspec
import numpy as np

from spamd.bayes.classifier import HAM, SPAM, Classifier
from spamd.learning import prior
from spamd.learning.active_lessons import ActiveLessons
from spamd.learning.shared_memory import Memory, owner_code
from spamd.store.journal import chunks
from spamd.store.lesson import Lesson
from spamd.store.snapshot import Snapshot
from spamd.tokens.tokenizer import Tokens, unpack


def tokens_of(lesson: Lesson, packed: bytes) -> Tokens:
    return unpack(packed, lesson.sender_traits)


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
        self._weights: dict[int, int] = {}  # As the counts have them.
        if start:
            counts, totals = start.counts, start.totals
            # Each key is the lesson's own number object, since an equal one would take more room than the entry.
            self._weights = {lessons.by_id[i].id: x for i, x in zip(start.ids.data, start.weights.data, strict=True)}
        else:
            counts, totals = np.zeros(memory.counts.shape, np.uint32), np.zeros_like(memory.totals)
        self._digest = ""
        lessons.changed.clear()

        aside = Classifier(counts, totals, memory.prior)
        for lesson in lessons.by_id.values():
            self._reweigh(lesson, aside)
        prior.fill(memory.prior, key)
        memory.names.replace_all(x.sender for x in map(lessons.by_id.__getitem__, self._weights) if x.label == HAM)
        memory.key[:] = key
        memory.counts[:], memory.totals[:] = counts, totals
        # Reports must hold while a learner is replaced, so their rows stay where they are.
        reports = [i for by_user in lessons.reports for ids in by_user.values() for i in ids]
        self._rows, self._free_rows = memory.index.retain(set(reports))
        for lesson_id in reports:
            self._place(lessons.by_id[lesson_id])
        self.settle()

    def settle(self) -> None:
        """Apply the changes to the lessons. The tokens of removed lessons must still be readable."""
        lessons, memory = self.lessons, self.memory
        for lesson in lessons.changed.values():
            if (joined := self._reweigh(lesson, memory.classifier)) and lesson.label == HAM:
                memory.names.add(lesson.sender, joined)
            if lesson.id in self._rows:
                if not lessons.is_active(lesson.id):
                    memory.index.drop(row := self._rows.pop(lesson.id))
                    self._free_rows.append(row)
            elif lesson.kind != "observation" and lessons.is_active(lesson.id):
                self._place(lesson)
        if lessons.changed:
            lessons.changed.clear()
            self._digest = ""
        for label in HAM, SPAM:
            user = lessons.sole_teacher(label)
            memory.sole_teachers[label] = 0 if user is None else owner_code(user)
            memory.taught[label] = lessons.taught(label)

    def snapshot(self) -> Snapshot:
        ids, weights = np.fromiter(self._weights, np.int64), np.fromiter(self._weights.values(), np.int64)
        return Snapshot(self.memory.counts, self.memory.totals, ids, weights)

    def digest(self) -> str:
        """A hash of all that decides a verdict."""
        if not self._digest:
            digest, lessons = hashlib.sha256(self.key), self.lessons
            digest.update(self.memory.counts.data)
            digest.update(self.memory.totals.data)
            for active in chunks(lessons.by_id[i] for i in sorted(lessons.by_id) if i not in lessons.retired):
                said = [
                    (x.identity, x.teacher, x.kind, x.label, x.fingerprint, x.sketch, lessons.is_personal(x.id))
                    for x in active
                ]
                digest.update(msgspec.msgpack.encode(said))
            self._digest = digest.hexdigest()[:32]
        return self._digest

    def fill(self) -> float:
        sample = self.memory.counts[: 1 << 16].view(np.uint64)  # Hashes fall evenly, so a part tells of the whole.
        return int(np.count_nonzero(sample)) / len(sample)

    def _place(self, lesson: Lesson) -> None:
        if lesson.id not in self._rows:
            self._rows[lesson.id] = self._free_rows.pop() if self._free_rows else len(self._rows)
        self.memory.index.put(self._rows[lesson.id], lesson, owner_code(lesson.teacher))

    def _reweigh(self, lesson: Lesson, classifier: Classifier) -> int:
        """Return 1 if the lesson has begun to have weight, -1 if it has ceased to, and otherwise 0."""
        old, new = self._weights.get(lesson.id, 0), self.lessons.weight(lesson.id)
        if new == old:
            return 0
        tokens = tokens_of(lesson, self._tokens(lesson))
        classifier.add(tokens.values, lesson.label, new - old, tokens.traits)
        if joined := bool(new) - bool(old):
            classifier.add_traits(tokens.traits, lesson.label, joined)
        if new:
            self._weights[lesson.id] = new
        else:
            del self._weights[lesson.id]
        return joined
