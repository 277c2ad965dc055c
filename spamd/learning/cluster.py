"""A store whose own journal is a copy of one that several nodes share.

The copy lets a node scan while the database is down, and gives it the tokens of lessons that others remove.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from heapq import merge
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

from spamd.errors import StoreDamaged, TryLater
from spamd.learning.shared_memory import Memory
from spamd.learning.writer import Change, Writer
from spamd.private_files import replacing
from spamd.store import backup
from spamd.store.journal import CHUNK, Journal, Unprepared, chunks
from spamd.store.migration import migrate
from spamd.store.snapshot import Snapshot
from spamd.store.sqlite import new_key
from spamd.store.tables import LESSONS, TABLES, Table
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
                self.lists.repeat_on(self.shared)

    def _prepare(self) -> None:
        with self.shared.writing():
            if self.shared.exists():
                migrate(self.shared)
            elif self._has_rows():  # Tables of our making would also be in the way of pg_restore.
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
        for table in TABLES:
            if head.stamp_of(table) != self.journal.head().stamp_of(table):
                self._fetch(table, self.shared.ids(self.journal.newest(table), table))
            if head.stamp_of(table) != self.journal.head().stamp_of(table):
                # Rows were removed or renamed, or the database has gone back in time.
                gone, new = self._differences(table)
                self._discard(table, gone)
                self._fetch(table, new)
        self.on_progress(True)

    def _differences(self, table: Table[Any]) -> tuple[list[int], list[int]]:
        """The ids of the rows that only the copy has, and of those that only the database has."""
        only: tuple[list[int], list[int]] = ([], [])
        sides = zip(self.journal.checksums(table), repeat(0)), zip(self.shared.checksums(table), repeat(1))
        for (row_id, _), holders in groupby(merge(*sides), itemgetter(0)):
            (_, side), *others = holders
            if not others:
                only[side].append(row_id)
        return only

    def _discard(self, table: Table[Any], ids: list[int]) -> None:
        with super().changing():
            if table is LESSONS:
                self.apply([], [self.lessons.by_id[lesson_id] for lesson_id in ids])
            else:
                self.lists.drop([row for chunk in chunks(ids) for row in self.journal.with_ids(table, chunk)])

    def _fetch(self, table: Table[Any], ids: list[int]) -> None:
        for chunk in chunks(ids):
            with super().changing():
                if table is LESSONS:
                    if len(ids) > 4 * CHUNK:
                        self.on_progress(False)
                    self.apply(list(self.shared.records(chunk)), [])
                else:
                    self.lists.put(self.shared.with_ids(table, chunk))

    def _emptied(self) -> StoreDamaged:
        """The nodes' copies may now be the only ones, so they are kept."""
        return StoreDamaged(
            f"{self.shared.name} has lost its lessons, so this node scans with its own copy. To put that back, run "
            "`spamd backup FILE` here, stop the node and run `spamd restore FILE`. "
            f"To start afresh, stop every node and delete its {self.journal.name}."
        )

    def _has_rows(self) -> bool:
        return bool(self.lessons.by_id or self.lists.sizes())

    def _set_aside(self) -> Path:
        """The copy may be the last that there is, if a new node has found the database empty and begun afresh."""
        path = Path(self.journal.name).with_name(time.strftime(f"replaced-%Y%m%d-%H%M%S-{self.generation:x}.backup"))
        try:
            with replacing(path) as draft, draft.open("wb") as file:
                file.writelines(backup.dump(self.journal))
        except OSError as error:
            raise TryLater(f"The database holds another store, but {path} cannot be saved: {error.strerror}.") from None
        return path

    def _start_over(self, key: bytes) -> None:
        if self._has_rows():
            log("store_replaced", cause="the database holds another store", set_aside=self._set_aside())
        self.on_progress(False)
        with self.journal.writing():
            self.journal.start_over(key)
        self.load()
        self.snapshot_is_stale = True
        self.revision += 1
