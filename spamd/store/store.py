"""The one writer. A change is weighed in memory, made durable, and taken back if that fails."""

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from msgspec.structs import replace

from spamd.store.history import select, summarise
from spamd.store.journal import CHUNK, Journal
from spamd.store.ledger import Ledger
from spamd.store.lesson import Lesson, Record, Sample, pack_numbers
from spamd.store.memory import Memory, owner_code
from spamd.store.model import Model
from spamd.store.reports import SITE, History, Selection
from spamd.store.snapshot import Snapshot
from spamd.store.teaching import Teaching

_MOST_EVICTIONS = 8  # For one lesson, after the cap has been lowered.
_ROWS_PER_CAP = 2.5  # Both classes, and room for the replaced lessons that an undo brings back.


class Change(NamedTuple):
    added: dict[int, Record]
    removed: list[Lesson]

    def write_to(self, journal: Journal) -> None:
        if self.added or self.removed:
            journal.write(list(self.added.values()), self.removed)


class Store:
    """`learn`, `forget` and `undo` belong inside `changing()`, and are durable when it ends."""

    def __init__(self, journal: Journal, memory: Memory, cap: int, start: Snapshot | None = None) -> None:
        self.journal, self.memory, self.cap = journal, memory, cap
        self.removals = 0  # Rises whenever lessons leave the journal.
        self.revision = 0
        self.evictions = 0
        self._change = Change({}, [])
        self._tokens_in_flight: dict[int, bytes] = {}
        self.load(start)

    def load(self, start: Snapshot | None = None) -> None:
        self.ledger = Ledger()
        with self.journal.reading():
            key, _ = self.journal.head()
            for lesson in self.journal.lessons():
                self.ledger.add(lesson)
            # Lessons that are gone cannot be subtracted, so counts that hold any are of no use.
            self.rebuilt = not (start and start.weights.keys() <= self.ledger.lessons.keys())
            self.model = Model(self.memory, key, self.ledger, self._tokens, None if self.rebuilt else start)
        self._teaching = Teaching(self.model, self._tokens)
        self._last_id = self.ledger.newest()

    @contextmanager
    def changing(self) -> Iterator[Change]:
        change = self._change = Change({}, [])
        try:
            with self.journal.writing():
                yield change
                change.write_to(self.journal)
        except BaseException:
            for lesson, _ in change.added.values():
                self.ledger.remove(lesson)
            for lesson in change.removed:
                self.ledger.add(lesson)
            self.model.settle()
            raise
        else:
            self.revision += len(change.added) + len(change.removed)
            self.removals += len(change.removed)
        finally:
            self._tokens_in_flight.clear()

    def learn(
        self, sample: Sample, label: int, teacher: str, source: str
    ) -> Literal["learned", "relabelled", "duplicate"]:
        earlier = self.ledger.current(sample.identity, teacher)
        # A repeated import must change nothing, whatever it contradicts.
        if earlier and earlier.label == label and (source == "import" or not self._is_overruled(earlier)):
            return "duplicate"
        excess = min(self.ledger.sizes[label] + 1 - self.cap, _MOST_EVICTIONS)
        evicts = self.ledger.to_evict(label, excess) if excess > 0 else []
        self.evictions += len(evicts)
        lesson_id = max(self._last_id + 1, time.time_ns() // 1000)
        weight, disputed = self._teaching.weigh(sample, label, teacher, earlier)
        lesson = Lesson(
            id=lesson_id,
            identity=sample.identity,
            teacher=teacher,
            source=source,
            label=label,
            fingerprint=sample.fingerprint,
            heading=sample.heading,
            sketch=b"" if teacher == SITE else sample.sketch,
            weight=weight,
            disputed=int(disputed),
            top_ups=b"",
            evicts=pack_numbers(evicts),
            tokens_crc=zlib.crc32(sample.tokens),
        )
        self.apply([(lesson, sample.tokens)], [])
        # A lesson past its user's share leaves the site's model wholly alone.
        if lesson.weight and (top_ups := self._teaching.rehearse(lesson)):
            lesson = replace(lesson, top_ups=top_ups)
            self._change.added[lesson.id] = lesson, sample.tokens
            self.ledger.add_top_ups(lesson)
            self.model.settle()
        if len(self.ledger.lessons) > self.cap * _ROWS_PER_CAP:
            self._purge()
        return "relabelled" if earlier else "learned"

    def forget(self, identity: bytes, teacher: str) -> Literal["forgotten", "unknown"]:
        versions = self.ledger.versions(identity, teacher)
        self.apply([], versions)
        return "forgotten" if versions else "unknown"

    def undo(self, selection: Selection, limit: int) -> History:
        lessons = select(self.ledger, selection)
        undone = summarise(self.ledger, lessons, limit)
        self.apply([], lessons)
        return undone

    def history(self, selection: Selection, limit: int) -> History:
        return summarise(self.ledger, select(self.ledger, selection), limit)

    def apply(self, added: Iterable[Record], removed: Sequence[Lesson]) -> None:
        """Add lessons whose weights are decided, and remove others."""
        for lesson in removed:
            self.ledger.remove(lesson)
            if not self._change.added.pop(lesson.id, None):
                self._change.removed.append(lesson)
        for lesson, tokens in added:
            self._tokens_in_flight[lesson.id] = tokens
            self._change.added[lesson.id] = lesson, tokens
            self._last_id = max(self._last_id, lesson.id)
            self.ledger.add(lesson)
        self.model.settle()

    def follow(self) -> None:
        """Take in what other nodes have written. A single node has none."""

    def _is_overruled(self, lesson: Lesson) -> bool:
        """Whether its user has since given another copy of the message the other label."""
        index = self.memory.index
        if not lesson.fingerprint or (rows := index.with_heading(lesson.heading)) is None:
            return False
        return index.reported_label(rows, lesson.fingerprint, owner_code(lesson.teacher)) != lesson.label

    def _tokens(self, lesson: Lesson) -> bytes:
        return self._tokens_in_flight.get(lesson.id) or self.journal.tokens(lesson)

    def _purge(self) -> None:
        batch = min(CHUNK, self.cap // 10)
        if len(self.ledger.lessons) - len(self.ledger.active) > 2 * batch:
            self.apply([], self.ledger.longest_retired(batch))
