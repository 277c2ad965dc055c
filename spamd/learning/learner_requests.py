"""Answer the workers' requests in shared commits, and keep the store's files in order."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from spamd.bayes.classifier import is_ready, still_needed
from spamd.errors import BadInput, SpamdError, TryLater
from spamd.learning import requests, users
from spamd.learning.cluster import ClusterWriter
from spamd.learning.history import History, last_taught
from spamd.learning.requests import Forget, Learn, Learned, Query, Request, Status, Update
from spamd.learning.shared_memory import Memory
from spamd.learning.writer import Writer
from spamd.settings.schema import Settings
from spamd.store import clock, snapshot
from spamd.store.lesson import LABELS
from spamd.store.live_journal import LiveJournal
from spamd.store.state_dir import NO_KEY, open_journal, shared_journal, snapshot_path, store_bytes
from spamd.telemetry import metrics
from spamd.telemetry.log import log, quoted, write

_SNAPSHOT_SECONDS = 300
_SNAPSHOT_LESSONS = 10_000  # As many as start-up can add in well under a second.
_SNAPSHOT_AFTER_REMOVAL_SECONDS = 5
_RETRY_SECONDS = 1
_EXPIRY_SECONDS = 3600


class Learner:
    def __init__(self, settings: Settings, memory: Memory) -> None:
        self.settings, self._memory = settings, memory
        self._journal = open_journal(settings)
        self.writer = _open_writer(settings, self._journal, memory)
        self._saved_revision = -1 if self.writer.rebuilt else 0
        self._measured = (-1, -1)
        # Counts that had to be added up are saved at once, so that a kill does not cost that again.
        self._snapshot_due = 0.0 if self.writer.rebuilt else time.monotonic() + _SNAPSHOT_SECONDS
        self._trouble, self._retry_at = "", 0.0
        self._expiry_due = 0.0
        if isinstance(self.writer, ClusterWriter):
            self.writer.on_progress = self._note_progress
        else:
            memory.is_current[0] = 1
        self._publish()

    def answer(self, batch: Sequence[Request]) -> list[Any]:
        """Return a result or a SpamdError for each request. All the changes share one commit."""
        results: dict[int, Any] = {}
        if changes := {i: request for i, request in enumerate(batch) if isinstance(request, Update)}:
            began, evictions = time.perf_counter(), self.writer.evictions
            try:
                with self.writer.changing():
                    results = {i: self._change(request) for i, request in changes.items()}
            except SpamdError as error:
                self._report(error)
                results = dict.fromkeys(changes, TryLater(str(error)))
            else:
                seconds, self._trouble = time.perf_counter() - began, ""
                metrics.commit_seconds.observe(seconds)
                metrics.removed.add("evict", amount=self.writer.evictions - evictions)
                for i, request in changes.items():
                    self._account(request, results[i], seconds)
                self._tidy_files(self._journal.secure)
                self._publish()
        for i, query in enumerate(batch):
            if isinstance(query, Query):
                try:
                    results[i] = self._look_up(query)
                except SpamdError as error:
                    results[i] = error
        return [results[i] for i in range(len(batch))]

    def tick(self) -> None:
        revision = self.writer.revision
        if time.monotonic() >= self._retry_at:
            try:
                self.writer.follow()
                self._expire()
            except SpamdError as error:
                self._report(error)
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                if self.writer.model.key != NO_KEY and not self._memory.level_at[0]:
                    self._memory.is_current[0] = 1  # Restarted while the database is down: scan with what we have.
        self._tidy_files(self._journal.tidy)
        unsaved = self.writer.revision - self._saved_revision
        if unsaved >= _SNAPSHOT_LESSONS or (unsaved and time.monotonic() >= self._snapshot_due):
            self.save()
        if revision != self.writer.revision:
            self._publish()
        if self._measured != (state := (self.writer.revision, self._saved_revision)):
            self._measured = state
            metrics.store_bytes.set(store_bytes(self.settings))
            metrics.table_fill.set(self.writer.model.fill())

    def save(self) -> None:
        try:
            snapshot.save(snapshot_path(self.settings), self.writer.model.key, counts := self.writer.model.snapshot())
            self.writer.note_snapshot(counts)
        except OSError as error:
            self._report(TryLater(f"The counts could not be saved ({error.strerror}); the journal still has them."))
        self._saved_revision, self._snapshot_due = self.writer.revision, time.monotonic() + _SNAPSHOT_SECONDS

    def close(self) -> None:
        if self.writer.revision != self._saved_revision:
            self.save()
        self._journal.close()

    def _look_up(self, query: Query) -> Any:
        if isinstance(query, requests.ListHistory):
            return self.writer.history(query.selection, query.limit)
        if isinstance(query, requests.GetEntries):
            return self.writer.lists.entries(query.owner)
        if isinstance(query, requests.GetUserChanges):
            return self.writer.lists.user_changes()
        return users.holdings(self.writer) if isinstance(query, requests.GetUsers) else self._status()

    def _expire(self) -> None:
        """A day's worth at a time, since other nodes must search for what was removed."""
        if time.monotonic() >= self._expiry_due:
            self._expiry_due = time.monotonic() + _EXPIRY_SECONDS
            with self._journal.writing():
                is_steady = clock.is_steady(self._journal.query, time.time())
            if is_steady and self.writer.lists.expired(grace_seconds=86400):
                with self.writer.changing():
                    self.writer.lists.drop(self.writer.lists.expired())

    def _change(self, request: Update) -> Any:
        if isinstance(request, requests.Undo):
            try:
                return self.writer.undo(request.selection, request.limit)
            except BadInput as refusal:  # The others in this commit go ahead.
                return refusal
        if isinstance(request, requests.AddListings):
            return self.writer.lists.add(request.listings)
        if isinstance(request, requests.RemoveListings):
            return self.writer.lists.remove(request.listings)
        if isinstance(request, requests.RenameUser):
            return users.rename(self.writer, request.old, request.new)
        if isinstance(request, requests.EraseUser):
            return users.erase(self.writer, request.name)
        if isinstance(request, Forget):
            names = {request.teacher, *request.former_names}
            return [self.writer.forget(identity, names) for identity in request.identities]
        if any(sample.key != self.writer.model.key for sample in request.samples):
            return TryLater("The store has just been replaced. Send the message again.")
        outcomes = [
            self.writer.learn(sample, request.label, request.teacher, request.source, observed=request.observed)
            for sample in request.samples
        ]
        lessons = self.writer.lessons
        held = (lessons.current(sample.identity, request.teacher) for sample in request.samples)
        return [Learned(each, bool(x and lessons.is_personal(x.id))) for each, x in zip(outcomes, held, strict=True)]

    def _account(self, request: Update, result: Any, seconds: float) -> None:
        if isinstance(result, History):
            metrics.removed.add("undo", amount=result.total)
            log("undo", ham=result.ham, spam=result.spam, users=result.users)
        elif isinstance(request, Forget):
            metrics.removed.add("forget", amount=result.count("forgotten"))
            for identity, outcome in zip(request.identities, result, strict=True):
                log("forget", outcome=outcome, user=request.teacher or "-", identity=identity.hex())
        elif isinstance(request, Learn) and isinstance(result, list):
            label = LABELS[request.label]
            who = f"user={quoted(request.teacher or '-')} source={request.source} ms={seconds * 1000:.2f}"
            for sample, learned in zip(request.samples, result, strict=True):
                outcome = learned.outcome
                metrics.feedback.add(label, outcome)
                write(f"lesson label={label} outcome={outcome} identity={sample.identity.hex()} {who}")

    def _tidy_files(self, tend_log: Callable[[], None]) -> None:
        """Leave no removed lesson in the snapshot or the write-ahead log."""
        for chore in self._delete_stale_snapshot, tend_log:
            try:
                chore()
            except (SpamdError, OSError) as error:
                self._report(error)

    def _delete_stale_snapshot(self) -> None:
        if self.writer.snapshot_is_stale:
            snapshot_path(self.settings).unlink(missing_ok=True)
            self.writer.note_snapshot(None)
            self._snapshot_due = time.monotonic() + _SNAPSHOT_AFTER_REMOVAL_SECONDS

    def _note_progress(self, level: bool) -> None:
        self._memory.is_current[0] = level
        self._memory.level_at[0] = time.time() if level else self._memory.level_at[0] or time.time()

    def _report(self, error: Exception) -> None:
        metrics.errors.add("store")
        if self._trouble != str(error):  # Once, rather than every second of an outage.
            self._trouble = str(error)
            log("store_failed", cause=error)

    def _publish(self) -> None:
        for label, size in zip(LABELS, self.writer.lessons.sizes, strict=True):
            metrics.lessons.set(size, label)
        metrics.model_ready.set(is_ready(*self._memory.taught))
        metrics.last_feedback.set(last_taught(self.writer.lessons))

    def _status(self) -> Status:
        taught = zip(LABELS, self._memory.taught, strict=True)
        needs: dict[str, int] = {label: still_needed(count) for label, count in taught}
        return Status(
            ready=not any(needs.values()),
            lessons=dict(zip(LABELS, self.writer.lessons.sizes, strict=True)),
            needs=needs,
            sole_teachers=sorted(filter(None, {self.writer.lessons.sole_teacher(label) for label in (0, 1)})),
            digest=self.writer.model.digest(),
            users=len(self.writer.lessons.reporters()),
            last_feedback=last_taught(self.writer.lessons) or None,
            store="postgresql" if self.settings.store else "sqlite",
            store_bytes=store_bytes(self.settings),
            table_fill=self.writer.model.fill(),
            lag_seconds=metrics.journal_lag.value(),
            generation=f"{self.writer.generation:016x}",
        )


def _open_writer(settings: Settings, journal: LiveJournal, memory: Memory) -> Writer:
    start = None
    try:
        start = snapshot.load(snapshot_path(settings), journal.head().key, memory.counts.size)
    except FileNotFoundError:
        pass
    except (OSError, ValueError) as error:
        log("snapshot_unusable", cause=error, remedy="none needed: the counts are rebuilt from the journal")
    cap = settings.feedback.lessons_per_class
    if settings.store:
        return ClusterWriter(shared_journal(settings.store), journal, memory, cap, start)
    return Writer(journal, memory, cap, start)
