"""A store whose own journal is a copy of one that several nodes share.

The copy lets a node scan while the database is down, and gives it the tokens of lessons that others remove.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from spamd.errors import StoreDamaged
from spamd.learning.shared_memory import Memory
from spamd.learning.writer import Change, Writer
from spamd.store.journal import CHUNK, Journal, Unprepared, chunks
from spamd.store.migration import migrate
from spamd.store.snapshot import Snapshot
from spamd.store.sqlite import new_key
from spamd.store.tables import LESSONS
from spamd.telemetry.log import log


class ClusterWriter(Writer):
    def __init__(self, shared: Journal, copy: Journal, memory: Memory, cap: int, start: Snapshot | None = None) -> None:
        super().__init__(copy, memory, cap, start)
        self.shared = shared
        self.on_progress: Callable[[bool], None] = lambda level: None  # False while far behind, True once level.

    def follow(self) -> None:
        try:
            with self.shared.reading():
                self._catch_up()
        except Unprepared:
            self._prepare()
            with self.shared.reading():
                self._catch_up()

    @contextmanager
    def changing(self) -> Iterator[Change]:
        self.follow()  # A long catch-up must not hold the lock that the other nodes need.
        with self.shared.writing():
            self._catch_up()
            # The copy commits first. If the shared commit then fails, the next catch-up finds out which way it went.
            with super().changing() as change:
                yield change
                change.write_to(self.shared)

    def _prepare(self) -> None:
        with self.shared.writing():
            if self.shared.exists():
                migrate(self.shared)
            elif self.lessons.by_id:  # Tables of our making would also be in the way of pg_restore.
                raise self._emptied()
            else:
                self.shared.create(new_key())

    def _catch_up(self) -> None:
        head = self.shared.head()
        is_another_store = head.key != self.model.key
        # An undo of everything would have left no stamp.
        if self.lessons.by_id and (is_another_store or head.lessons) and not self.shared.has_rows(LESSONS):
            raise self._emptied()
        if is_another_store:
            self._start_over(head.key)
        if head.generation != self.generation:
            with self.journal.writing():
                self.journal.set_head(self.journal.head()._replace(generation=head.generation))
            self.generation = head.generation
        self._last_id = max(self._last_id, head.last_id)
        if head.lessons != self.journal.head().lessons:
            self._fetch(self.shared.ids(after=self.lessons.newest()))
        if head.lessons != self.journal.head().lessons:
            # Lessons were removed or renamed, or the database has gone back in time.
            theirs, ours = self.shared.checksums(LESSONS), self.journal.checksums(LESSONS)
            with super().changing():
                self.apply([], [self.lessons.by_id[i] for i, _ in ours - theirs])
            self._fetch(sorted(i for i, _ in theirs - ours))
        self.on_progress(True)

    def _fetch(self, ids: list[int]) -> None:
        for chunk in chunks(ids):
            if len(ids) > 4 * CHUNK:
                self.on_progress(False)
            with super().changing():
                self.apply(list(self.shared.records(chunk)), [])

    def _emptied(self) -> StoreDamaged:
        """The nodes' copies may now be the only ones, so they are kept."""
        return StoreDamaged(
            f"{self.shared.name} has lost its lessons, so this node scans with its own copy. To put that back, run "
            "`spamd backup FILE` here, stop the node and run `spamd restore FILE`. "
            f"To start afresh, stop every node and delete its {self.journal.name}."
        )

    def _start_over(self, key: bytes) -> None:
        if self.lessons.by_id:
            log("store_replaced", cause="the database holds another store", discarded=len(self.lessons.by_id))
        self.on_progress(False)
        with self.journal.writing():
            self.journal.start_over(key)
        self.load()
        self.snapshot_is_spoilt = True
        self.removals += 1
        self.revision += 1
