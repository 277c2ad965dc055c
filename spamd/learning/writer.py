"""The one writer. A change is weighed in memory, made durable, and taken back if that fails."""

import random
import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from sys import intern
from typing import Literal, NamedTuple

from msgspec.structs import replace

from spamd.bayes.classifier import HAM, SPAM
from spamd.errors import StoreDamaged
from spamd.learning.active_lessons import ActiveLessons
from spamd.learning.eviction import to_evict
from spamd.learning.history import History, Selection, select, summarise
from spamd.learning.list_writer import ListWriter
from spamd.learning.model import Model
from spamd.learning.shared_memory import Memory, owner_code
from spamd.learning.weighing import Weighing
from spamd.store.journal import CHUNK, Journal, chunks
from spamd.store.lesson import SITE, Lesson, LessonWithTokens, Sample, kind_of, pack_numbers
from spamd.store.listing import Listing, memo
from spamd.store.snapshot import Snapshot
from spamd.store.tables import LESSONS, checksum

_ROWS_PER_CAP = 2.5  # Both classes, and room for the replaced lessons that an undo brings back.
_LONGEST_ID_STEP = 1 << 20


@lru_cache(maxsize=4096)
def _shared(number: int) -> int:
    """One object for a number that many lessons repeat, as `intern` gives for text."""
    return number


class Change(NamedTuple):
    added: dict[int, LessonWithTokens]
    removed: list[tuple[Lesson, int]]  # Each with its checksum.

    def write_to(self, journal: Journal) -> None:
        if self.added or self.removed:
            journal.write(list(self.added.values()), [(lesson.id, total) for lesson, total in self.removed])


class Writer:
    """`learn`, `forget` and `undo` belong inside `changing()`, and are durable when it ends."""

    def __init__(self, journal: Journal, memory: Memory, cap: int, start: Snapshot | None = None) -> None:
        self.journal, self.memory, self.cap = journal, memory, cap
        self.revision = 0
        self.evictions = 0
        self._dice = random.Random()
        self._change = Change({}, [])
        self._tokens_in_flight: dict[int, bytes] = {}
        self.lists = ListWriter(journal, memory.listings, self.next_id)
        self.note_snapshot(start)
        self.load(start)
        self.snapshot_is_stale = bool(start) and self.rebuilt

    def note_snapshot(self, saved: Snapshot | None) -> None:
        """Its lessons are in the saved counts, which the removal of any other leaves as good as ever."""
        self._in_snapshot, self.snapshot_is_stale = array("q", saved.ids.tobytes() if saved else b""), False

    def load(self, start: Snapshot | None = None) -> None:
        self.lessons = ActiveLessons()
        self._checksums: dict[int, int] = {}  # By id, so that a row can be removed even when it is damaged.
        with self.journal.reading():
            head = self.journal.head()
            self.lists.load()
            for lesson in self.journal.rows(LESSONS):
                self.lessons.add(self._hold(lesson))
                self.lessons.changed.clear()  # The model begins with all of them anyway.
            # Lessons that are gone cannot be subtracted, so counts that hold any are of no use.
            self.rebuilt = not (start and all(i in self.lessons.by_id for i in start.ids.data))
            self._add_up(head.key, None if self.rebuilt else start)
        self._last_id, self.generation = head.last_id, head.generation

    def _add_up(self, key: bytes, start: Snapshot | None = None) -> None:
        self.model = Model(self.memory, key, self.lessons, self.tokens, start)
        self._weighing = Weighing(self.model, self.tokens)

    @contextmanager
    def changing(self) -> Iterator[Change]:
        change = self._change
        try:
            with self.journal.writing():
                yield change
                change.write_to(self.journal)
        except BaseException:
            self._take_back(change)
            raise
        finally:
            self._change = Change({}, [])
            self._tokens_in_flight.clear()
        self.revision += len(change.added) + len(change.removed)
        if change.removed and not {lesson.id for lesson, _ in change.removed}.isdisjoint(self._in_snapshot):
            self.snapshot_is_stale = True
        self.lists.publish()

    def _take_back(self, change: Change) -> None:
        self.lists.take_back()
        for lesson_id in change.added:
            self.lessons.remove(self.lessons.by_id[lesson_id])
            del self._checksums[lesson_id]
        # A renamed lesson is about to come back under the same id. So is any whose damage stopped the change.
        with suppress(StoreDamaged):
            self.model.settle()
        for lesson, total in change.removed:
            self._checksums[lesson.id] = total
            self.lessons.add(lesson)
        self.model.settle()

    def learn(
        self, sample: Sample, label: int, teacher: str, source: str, *, observed: bool = False
    ) -> Literal["learned", "relabelled", "duplicate"]:
        earlier = self.lessons.current(sample.identity, teacher)
        if self._is_settled(sample, label, teacher, earlier) if observed else self._is_repeat(label, source, earlier):
            return "duplicate"
        lesson = Lesson(
            id=self.next_id(),
            identity=sample.identity,
            teacher=teacher,
            source=source,
            label=label,
            fingerprint=sample.fingerprint,
            heading=sample.heading,
            sketch=sample.sketch,
            weight=0,
            disputed=0,
            top_ups=b"",
            evicts=b"",
            tokens_crc=0,
            time=time.time_ns() // 1000,
            kind=kind_of(teacher, observed=observed),
            sender=sample.sender,
            subject=sample.subject,
            message_id=sample.message_id,
            sender_traits=sample.sender_traits,
        )
        if observed and label == SPAM and self._weighing.was_rescued(lesson):
            return "duplicate"
        lesson, tokens = self._weighing.weigh(lesson, sample.tokens)
        if not (earlier and earlier.label == label) and (evicted := to_evict(self.lessons, lesson, self.cap)):
            lesson = replace(lesson, evicts=lesson.evicts + pack_numbers(evicted))
            self.evictions += len(evicted)
        self.apply([(lesson, tokens)], [])
        if self.lessons.weight(lesson.id) and (top_ups := self._weighing.top_ups(lesson)):
            lesson = replace(lesson, top_ups=top_ups)
            self._change.added[lesson.id] = lesson, tokens
            self.lessons.add_top_ups(self._hold(lesson))
            self.model.settle()
        if len(self.lessons.by_id) > self.cap * _ROWS_PER_CAP:
            self._purge()
        is_confirmed = earlier and earlier.kind == "observation" and earlier.label == label
        return "relabelled" if earlier and not is_confirmed else "learned"

    def forget(self, identity: bytes, teachers: Iterable[str]) -> Literal["forgotten", "unknown"]:
        versions = [lesson for teacher in teachers for lesson in self.lessons.versions(identity, teacher)]
        self.withdraw(versions)
        return "forgotten" if versions else "unknown"

    def undo(self, selection: Selection, limit: int) -> History:
        chosen = select(self.lessons, selection, self._with_text)
        undone = summarise(self.lessons, chosen, limit, self._with_text)
        self.withdraw(chosen)
        return undone

    def withdraw(self, lessons: Sequence[Lesson]) -> None:
        """Remove lessons for good: a user's mail is still in their mailbox, and must not be observed again."""
        self.lists.add(self._undone(lesson.identity, lesson.label) for lesson in lessons if lesson.teacher != SITE)
        self.apply([], lessons)

    def _undone(self, identity: bytes, label: int) -> Listing:
        """No user is part of it, so it outlasts a rename and tells nothing of one who is erased."""
        return memo(self.model.key, "undone", identity, label)

    def history(self, selection: Selection, limit: int) -> History:
        return summarise(self.lessons, select(self.lessons, selection, self._with_text), limit, self._with_text)

    def apply(self, added: Iterable[LessonWithTokens], removed: Sequence[Lesson]) -> None:
        """Add lessons whose weights are decided, and remove others."""
        for lesson in removed:
            self.lessons.remove(lesson)
            total = self._checksums.pop(lesson.id)
            if not self._change.added.pop(lesson.id, None):
                self._change.removed.append((lesson, total))
        for new, tokens in added:
            self._tokens_in_flight[new.id] = tokens
            self._change.added[new.id] = new, tokens
            self.lessons.add(self._hold(new))
        try:
            self.model.settle()
        except StoreDamaged:
            if not removed:
                raise
            self._add_up(self.model.key)  # A damaged lesson cannot be subtracted, but the rest can be added up.

    def next_id(self) -> int:
        """The step is random, so that a store that has gone back in time does not hand out the same ids again."""
        self._last_id += 1 + self._dice.randrange(_LONGEST_ID_STEP)
        return self._last_id

    def follow(self) -> None:
        """Take in what other nodes have written. A single node has none."""

    def _is_repeat(self, label: int, source: str, earlier: Lesson | None) -> bool:
        """A report is news if its user has since given another copy the other label, but a repeated import never is."""
        if not earlier or earlier.label != label or earlier.kind == "observation":
            return False
        return source == "import" or self._reported(earlier, earlier.teacher) in (label, None)

    def _is_settled(self, sample: Sample, label: int, teacher: str, earlier: Lesson | None) -> bool:
        """Whether an observation is nothing new, or its user or the administrator has had their say."""
        if earlier and (earlier.label == label or earlier.kind != "observation"):
            return True
        if self.memory.listings.has(self._undone(sample.identity, label)):
            return True
        if self.lessons.current(sample.identity, SITE) not in (None, earlier):
            return True
        of_copy = self._reported(sample, teacher)
        return (self._reported(sample, SITE) if of_copy is None else of_copy) not in (label, None)

    def _reported(self, message: Sample | Lesson, teacher: str) -> int | None:
        """The label that this user last gave to any copy."""
        index = self.memory.index
        if not message.fingerprint or (rows := index.with_heading(message.heading)) is None:
            return None
        return index.reported_label(rows, message.fingerprint, owner_code(teacher))

    def tokens(self, lesson: Lesson) -> bytes:
        return self._tokens_in_flight.get(lesson.id) or self.journal.tokens(lesson)

    def records(self, ids: Sequence[int]) -> list[LessonWithTokens]:
        added = self._change.added
        return [*self.journal.records(i for i in ids if i not in added), *(added[i] for i in ids if i in added)]

    def _hold(self, lesson: Lesson) -> Lesson:
        """Return it as it is kept in memory, without the text that only people read."""
        self._checksums[lesson.id] = checksum(lesson)
        is_compared_by_sketch = lesson.kind == "observation" and lesson.label != HAM and lesson.sketch
        return replace(
            lesson,
            teacher=intern(lesson.teacher),
            source=intern(lesson.source),
            kind=intern(lesson.kind),
            sender="" if is_compared_by_sketch else intern(lesson.sender),
            subject="",
            message_id="",
            weight=_shared(lesson.weight),
            sender_traits=_shared(lesson.sender_traits),
            round=_shared(lesson.round),
            cost=_shared(lesson.cost),
        )

    def _with_text(self, lessons: Iterable[Lesson]) -> Iterator[Lesson]:
        added = self._change.added
        for chunk in chunks(lessons):
            yield from (added[x.id][0] if x.id in added else x for x in self.journal.with_text(chunk))

    def _purge(self) -> None:
        """Choosing means sorting all the retired lessons, so a larger store purges more at a time."""
        batch = max(self.cap // 100, min(CHUNK, self.cap // 10))
        if len(self.lessons.retired) > 2 * batch:
            self.apply([], self.lessons.longest_retired(batch))
