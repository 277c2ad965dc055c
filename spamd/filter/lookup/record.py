"""A worker's way to the record of verdicts. Adding only leaves a note; questions read the disk, on a thread."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic_ns
from typing import TypeVar

from msgspec.structs import replace

from spamd.errors import BadInput, TryLater
from spamd.filter.judge import Judge
from spamd.filter.message import Message
from spamd.mail.headers.other_filters import other_verdicts
from spamd.record import database
from spamd.record.notes import Entry, Note, Report, UserChange, new_id
from spamd.record.queues import NoteQueues
from spamd.record.users import in_steps, is_made
from spamd.settings.schema import Settings
from spamd.store.lesson import Label
from spamd.telemetry import metrics
from spamd.telemetry.faults import attempt
from spamd.tokens.sketch import link_hosts
from spamd.verdict import Envelope, Verdict

_LONGEST_NAME = 320
_SETTLE_SECONDS, _CHANGE_SECONDS = 3, 30
# An entry takes a third less time to make in a run of them than between scans, which push its code out of the caches.
_BATCH_SECONDS, _BATCH_MESSAGES, _BATCH_BYTES = 0.03, 24, 1 << 20
T = TypeVar("T")


def _text(name: str) -> str:
    """An envelope need not be UTF-8."""
    return name[:_LONGEST_NAME] if name.isascii() else name[:_LONGEST_NAME].encode(errors="replace").decode()


class Recent:
    def __init__(self, queues: NoteQueues, worker: int) -> None:
        self._queues, self._queue, self._worker = queues, queues.each[worker], worker
        self._held: list[tuple[int, int, Message, Envelope, Verdict]] = []
        self._held_bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._queue.held_since = 0  # What a dead predecessor held is gone.
        self._thread = ThreadPoolExecutor(1)  # Its own, so that no large message waits for a search.

    def configure(self, settings: Settings, judge: Judge) -> None:
        self._settings, self._judge = settings, judge

    def add(self, message: Message, envelope: Envelope, verdict: Verdict) -> None:
        """A verdict at delivery joins the message's earlier scan, as that mailbox's own."""
        if not self._settings.recent_verdicts:
            return
        moment = monotonic_ns()
        if not self._held:
            self._queue.held_since = moment
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.flush)
        self._held.append((moment, new_id(self._worker), message, envelope, verdict))
        self._held_bytes += len(message.raw)
        if len(self._held) >= _BATCH_MESSAGES or self._held_bytes >= _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        held, self._held, self._held_bytes = self._held, [], 0
        for moment, entry_id, message, envelope, verdict in held:
            if entry := attempt(self._entry, entry_id, message, envelope, verdict, otherwise=None):
                self._leave(moment, entry)
        self._queue.held_since = 0

    def _entry(self, entry_id: int, message: Message, envelope: Envelope, verdict: Verdict) -> Entry:
        reading = message.reading
        verdict = replace(verdict, user=_text(verdict.user)) if verdict.user else verdict
        names = [envelope.user] if envelope.user else envelope.recipients
        users = [_text(user) for user in dict.fromkeys(map(self._judge.names.user, names)) if user]
        return Entry(
            entry_id,
            envelope.interface,
            _text(envelope.queue_id),
            _text(envelope.sender),
            _text(envelope.user or ""),
            [_text(recipient) for recipient in envelope.recipients if recipient],
            users,
            reading.sender,
            reading.subject,
            verdict,
            dict.fromkeys(users, verdict) if envelope.interface == "delivery" else {},
            other_verdicts(message.parsed.head),
            verdict.shadow,
            reading.origin,
            link_hosts(reading),
            message.sample(with_sketch=False),
        )

    def note_report(
        self,
        identity: bytes,
        teacher: str,
        label: Label | None,
        now: Verdict | None = None,
        entry_id: int | None = None,
    ) -> None:
        """A single message was taught, or with no label, that was taken back. `now` is its verdict just before."""
        is_whole = self._settings.recent_verdicts and not self._settings.store
        self._leave(monotonic_ns(), Report(identity, teacher, label, now.is_spam if now else None, entry_id, is_whole))

    async def settle(self, seconds: float = _SETTLE_SECONDS) -> None:
        """Let the record, and the count of corrections, catch up with all that any worker has answered."""
        self.flush()
        await self._queues.settle(seconds)

    async def ask(self, question: Callable[[sqlite3.Connection], T]) -> T:
        def visit() -> T:
            with database.visiting(path) as db:
                return question(db)

        path = database.record_path(self._settings)
        await self.settle()
        return await asyncio.get_running_loop().run_in_executor(self._thread, visit)

    async def entry(self, wanted: str) -> Entry:
        if self._settings.recent_verdicts and wanted.isdecimal() and len(wanted) < 20 and int(wanted) < 1 << 63:
            for entry in await self.ask(lambda db: list(database.load(db, [int(wanted)]))):
                return entry
        raise BadInput("That message is no longer in the record of verdicts. Take it from the mailbox instead.")

    async def change_user(self, change: UserChange) -> int:
        """Return how many verdicts were theirs."""
        steps = await self.ask(lambda db: in_steps(db, change, self._judge.names.user))
        for step in steps:
            self._leave(monotonic_ns(), step)
            await self.settle(_CHANGE_SECONDS)
            if self._settings.recent_verdicts and not await self.ask(partial(is_made, change=step)):
                raise TryLater("The record of verdicts could not be changed. See `record_failed` in the log.")
        return sum(len(step.ids) for step in steps)

    def _leave(self, moment: int, note: Note) -> None:
        if not self._queue.put(moment, note):
            metrics.errors.add("record")
