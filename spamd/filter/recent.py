"""A worker's way to the record of verdicts. Adding only leaves a note; questions read the disk, on a thread."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from spamd.errors import BadInput
from spamd.filter.judge import Judge, Message
from spamd.filter.verdict import Envelope, Verdict
from spamd.mail.headers.other_filters import other_verdicts
from spamd.record import database
from spamd.record.notes import Decision, Entry, Note, Report, new_id
from spamd.record.trays import Trays
from spamd.record.users import replace_user
from spamd.settings.schema import Settings
from spamd.store.lesson import Label
from spamd.telemetry import metrics
from spamd.tokens.sketch import link_hosts

_LONGEST_NAME = 320
_SETTLE_SECONDS = 3
T = TypeVar("T")


def _text(name: str) -> str:
    """An envelope need not be UTF-8."""
    return name[:_LONGEST_NAME] if name.isascii() else name[:_LONGEST_NAME].encode(errors="replace").decode()


def _decision(verdict: Verdict) -> Decision:
    user = verdict.user and _text(verdict.user)
    given = verdict.label, verdict.score, verdict.rule, verdict.action, verdict.required_score
    return Decision(*given, verdict.log_odds, user, verdict.site)


class Recent:
    def __init__(self, trays: Trays, worker: int) -> None:
        self._trays, self._worker = trays, worker
        self._thread = ThreadPoolExecutor(1)  # Its own, so that no large message waits for a search.

    def configure(self, settings: Settings, judge: Judge) -> None:
        self._settings, self._judge = settings, judge

    def add(self, message: Message, envelope: Envelope, verdict: Verdict) -> None:
        """A verdict at delivery joins the message's earlier scan, as that mailbox's own."""
        if not self._settings.recent_verdicts:
            return
        reading = message.reading
        decision = _decision(verdict)
        names = [envelope.user] if envelope.user else envelope.recipients
        users = [_text(user) for user in dict.fromkeys(map(self._judge.names.user, names)) if user]
        entry = Entry(
            new_id(self._worker),
            envelope.interface,
            _text(envelope.queue_id),
            _text(envelope.sender),
            _text(envelope.user or ""),
            [_text(recipient) for recipient in envelope.recipients if recipient],
            users,
            reading.sender,
            reading.subject,
            decision,
            dict.fromkeys(users, decision) if envelope.interface == "delivery" else {},
            other_verdicts(message.raw, message.parsed.head.body_start),
            self._settings.policy.shadow,
            reading.origin,
            link_hosts(reading),
            message.sample(personal=False),
        )
        self._leave(entry)

    def note_report(
        self,
        identity: bytes,
        teacher: str,
        label: Label | None,
        now: Verdict | None = None,
        entry_id: int | None = None,
    ) -> None:
        """A single message was taught, or with no label, that was taken back. `now` is its verdict just before."""
        self._leave(Report(identity, teacher, label, _decision(now).is_spam if now else None, entry_id))

    async def settle(self, seconds: float = _SETTLE_SECONDS) -> None:
        """Let the record, and the count of corrections, catch up with all that any worker has answered."""
        await self._trays.settle(seconds)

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

    async def rename(self, old: str, new: str) -> int:
        """Return how many verdicts were theirs."""
        return await self.ask(lambda db: replace_user(db, old, new, self._judge.names.user))

    async def erase(self, user: str) -> int:
        """Return how many verdicts were theirs."""
        return await self.ask(lambda db: replace_user(db, user, None, self._judge.names.user))

    def _leave(self, note: Note) -> None:
        if not self._trays.each[self._worker].put(note):
            metrics.errors.add("record")
