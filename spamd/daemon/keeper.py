"""The learner's work on the store: answer requests in shared commits, and keep the files in order."""

import time
from collections.abc import Sequence
from typing import Any

from spamd.bayes.classifier import LESSONS_TO_BE_READY, is_ready
from spamd.errors import SpamdError, TryLater
from spamd.settings.schema import Settings
from spamd.store import snapshot
from spamd.store.cluster import ClusterStore
from spamd.store.lesson import LABELS
from spamd.store.memory import Memory
from spamd.store.opening import NO_KEY, open_journal, open_store, snapshot_path, store_bytes
from spamd.store.reports import SITE, History, Status
from spamd.store.requests import Forget, GetStatus, Learn, ListHistory, Request, Undo
from spamd.telemetry import metrics
from spamd.telemetry.log import log, quoted, write

_SNAPSHOT_SECONDS = 300
_SNAPSHOT_LESSONS = 10_000  # As many as start-up can add in well under a second.
_SNAPSHOT_AFTER_REMOVAL_SECONDS = 5
_RETRY_SECONDS = 1


class Keeper:
    def __init__(self, settings: Settings, memory: Memory) -> None:
        self.settings, self._memory = settings, memory
        self._journal = open_journal(settings)
        self.store = open_store(settings, self._journal, memory)
        self._saved_revision = -1 if self.store.rebuilt else 0
        self._erased_removals = -1  # A crash may have left deleted lessons in the log.
        self._seen_removals = 0
        self._snapshot_due = time.monotonic() + _SNAPSHOT_AFTER_REMOVAL_SECONDS
        self._trouble, self._retry_at = "", 0.0
        if isinstance(self.store, ClusterStore):
            self.store.on_progress = self._note_progress
        else:
            memory.is_current[0] = 1
        self._publish()

    def answer(self, batch: Sequence[Request]) -> list[Any]:
        """Return a result or a SpamdError for each request. All the changes share one commit."""
        results: dict[int, Any] = {}
        if changes := {i: request for i, request in enumerate(batch) if isinstance(request, Learn | Forget | Undo)}:
            began, evictions = time.perf_counter(), self.store.evictions
            try:
                with self.store.changing():
                    results = {i: self._change(request) for i, request in changes.items()}
            except SpamdError as error:
                self._report(error)
                results = dict.fromkeys(changes, TryLater(str(error)))
            else:
                seconds, self._trouble = time.perf_counter() - began, ""
                metrics.commit_seconds.observe(seconds)
                metrics.removed.add("evict", amount=self.store.evictions - evictions)
                for i, request in changes.items():
                    self._account(request, results[i], seconds)
                self._guarded_erase()
                self._publish()
        for i, query in enumerate(batch):
            if isinstance(query, ListHistory):
                results[i] = self.store.history(query.selection, query.limit)
            elif isinstance(query, GetStatus):
                results[i] = self._status()
        return [results[i] for i in range(len(batch))]

    def tick(self) -> None:
        revision = self.store.revision
        if time.monotonic() >= self._retry_at:
            try:
                self.store.follow()
            except SpamdError as error:
                self._report(error)
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                if self.store.model.key != NO_KEY and not self._memory.level_at[0]:
                    self._memory.is_current[0] = 1  # Restarted while the database is down: scan with what we have.
        self._guarded_erase()
        unsaved = self.store.revision - self._saved_revision
        if unsaved >= _SNAPSHOT_LESSONS or (unsaved and time.monotonic() >= self._snapshot_due):
            self.save()
        if revision != self.store.revision:
            self._publish()
        metrics.store_bytes.set(store_bytes(self.settings))
        metrics.table_fill.set(self.store.model.fill())

    def save(self) -> None:
        try:
            snapshot.save(snapshot_path(self.settings), self.store.model.key, self.store.model.snapshot())
        except OSError as error:
            self._report(TryLater(f"The counts could not be saved ({error.strerror}); the journal still has them."))
        self._saved_revision, self._snapshot_due = self.store.revision, time.monotonic() + _SNAPSHOT_SECONDS

    def close(self) -> None:
        if self.store.revision != self._saved_revision:
            self.save()
        self._journal.close()

    def _change(self, request: Learn | Forget | Undo) -> Any:
        if isinstance(request, Undo):
            return self.store.undo(request.selection, request.limit)
        if isinstance(request, Forget):
            return [self.store.forget(identity, request.teacher) for identity in request.identities]
        if any(sample.key != self.store.model.key for sample in request.samples):
            return TryLater("The store has just been replaced. Send the message again.")
        return [self.store.learn(sample, request.label, request.teacher, request.source) for sample in request.samples]

    def _account(self, request: Learn | Forget | Undo, result: Any, seconds: float) -> None:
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
            for sample, outcome in zip(request.samples, result, strict=True):
                metrics.feedback.add(label, outcome)
                write(f"lesson label={label} outcome={outcome} identity={sample.identity.hex()} {who}")

    def _guarded_erase(self) -> None:
        """Removed lessons linger in the write-ahead log and the snapshot. Clear both before answering."""
        try:
            if self._seen_removals != self.store.removals:
                snapshot_path(self.settings).unlink(missing_ok=True)
                self._seen_removals = self.store.removals
                self._snapshot_due = time.monotonic() + _SNAPSHOT_AFTER_REMOVAL_SECONDS
            if self._erased_removals != self.store.removals and self._journal.erase_log():
                self._erased_removals = self.store.removals
        except (SpamdError, OSError) as error:
            self._report(error)

    def _note_progress(self, level: bool) -> None:
        self._memory.is_current[0] = level
        self._memory.level_at[0] = time.time() if level else self._memory.level_at[0] or time.time()

    def _report(self, error: Exception) -> None:
        metrics.errors.add("store")
        if self._trouble != str(error):  # Once, rather than every second of an outage.
            self._trouble = str(error)
            log("store_failed", cause=error)

    def _publish(self) -> None:
        for label, size in zip(LABELS, self.store.ledger.sizes, strict=True):
            metrics.lessons.set(size, label)
        metrics.model_ready.set(is_ready(*self._memory.taught))
        metrics.last_feedback.set(self.store.ledger.newest() / 1e6)

    def _status(self) -> Status:
        taught = zip(LABELS, self._memory.taught, strict=True)
        needs: dict[str, int] = {label: max(0, LESSONS_TO_BE_READY - count) for label, count in taught}
        return Status(
            ready=not any(needs.values()),
            lessons=dict(zip(LABELS, self.store.ledger.sizes, strict=True)),
            needs=needs,
            digest=self.store.model.digest(),
            users=len(self.store.ledger.teachers() - {SITE}),
            last_feedback=self.store.ledger.newest() / 1e6 or None,
            store="postgresql" if self.settings.store else "sqlite",
            store_bytes=store_bytes(self.settings),
            table_fill=self.store.model.fill(),
            lag_seconds=metrics.journal_lag.value(),
        )
