"""What every protocol calls: scan, explain, teach and administer. It counts and logs each call."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from spamd.errors import BadInput, TryLater
from spamd.filter import delivery
from spamd.filter.access.callers import Callers, Networks
from spamd.filter.access.guests import for_guests
from spamd.filter.doctor_probe import probe_text
from spamd.filter.explaining.clues import explain
from spamd.filter.judge import Judge, Message
from spamd.filter.lists.matching import StoredLists
from spamd.filter.lookup.recalled_message import Recalled
from spamd.filter.lookup.record import Recent
from spamd.filter.teaching.own_catches import is_doubtful_catch
from spamd.filter.teaching.sent_mail import SentMail
from spamd.filter.teaching.traps import Traps
from spamd.filter.verdict import Envelope, Explanation, Verdict
from spamd.learning import requests
from spamd.learning.history import History, Selection
from spamd.learning.learner_client import LearnerClient
from spamd.learning.requests import Learned, Receipt, Status
from spamd.learning.shared_memory import Memory
from spamd.learning.users import Holdings
from spamd.mail.identity import identify
from spamd.mail.recognising import require_mail
from spamd.mail.unwrapping import unwrapped
from spamd.settings.schema import Settings
from spamd.store import backup
from spamd.store.lesson import LABELS, Label, Sample
from spamd.store.sqlite import SqliteJournal
from spamd.store.state_dir import journal_path
from spamd.telemetry import metrics
from spamd.telemetry.faults import attempt
from spamd.telemetry.log import log, log_fault, quoted, write

INLINE_BYTES = 1 << 20  # A larger message is read on a thread, so that it does not hold up the rest.
_MOST_PENDING_REPORTS = 4000
_UNDO_SECONDS = 600
_MOST_WITHDRAWN = 10_000  # The newest lessons of an undo, whose corrections are taken back.
T = TypeVar("T")


async def _off_loop_if_large(work: Callable[[bytes], T], raw: bytes) -> T:
    return work(raw) if len(raw) <= INLINE_BYTES else await asyncio.to_thread(work, raw)


async def assemble(chunks: list[bytes]) -> bytes:
    """Join what a client sent, and empty the list."""
    raw = b"".join(chunks) if sum(map(len, chunks)) <= INLINE_BYTES else await asyncio.to_thread(b"".join, chunks)
    chunks.clear()
    return raw


class Filter:
    """Scans never raise. The other calls raise a SpamdError that names the cause.

    A `teacher` is SITE or a user, as `judge.names` gives it once the protocol has decided who may teach.
    """

    def __init__(
        self,
        settings: Settings,
        memory: Memory,
        learner: LearnerClient,
        recent: Recent,
        token: str,
    ) -> None:
        self.memory, self.recent, self.token, self.learner = memory, recent, token, learner
        self.listings, self.sent = StoredLists(learner), SentMail(learner)
        self._pending_reports, self._probe = 0, probe_text(token).encode()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Called again on reload, so protocols read `settings` afresh for each message."""
        self.settings, self.judge = settings, Judge(self.memory, settings)
        self._guests_judge = for_guests(self.judge)
        self._allowed_clients = Networks(settings.policy.allow_networks)
        self._traps = Traps(settings.feedback, self.judge.names, self._observe_trapped)
        self.callers = Callers(settings, self.judge.names)
        self.recent.configure(settings, self.judge)
        self.sent.configure(self.judge)

    @property
    def is_healthy(self) -> bool:
        return bool(self.memory.is_current[0])

    def scan_now(self, raw: bytes, envelope: Envelope) -> Verdict:
        """For messages of up to INLINE_BYTES, where it saves the cost of a task."""
        began = time.perf_counter()
        try:
            return self._account(*self._judged(envelope, raw), envelope, began)
        except Exception as error:
            return self._failed(envelope, error)

    async def scan(self, raw: bytes, envelope: Envelope) -> Verdict:
        if len(raw) <= INLINE_BYTES:
            return self.scan_now(raw, envelope)
        began = time.perf_counter()
        try:
            return self._account(*await asyncio.to_thread(self._judged, envelope, raw), envelope, began)
        except Exception as error:
            return self._failed(envelope, error)

    def unscanned(self, envelope: Envelope, cause: str) -> Verdict:
        """Account for mail that passes without a scan: `cause` is too_large, error or skipped."""
        metrics.unscanned.add(cause)
        log("unscanned", interface=envelope.interface, queue_id=envelope.queue_id or "-", cause=cause)
        required = self.judge.recipients.of(envelope)[0].treatment.required_score
        return Verdict("unsure", 0.0, 0.0, "UNSCANNED", required_score=required)

    async def scan_batch(self, raws: Sequence[bytes], envelope: Envelope) -> list[Verdict]:
        verdicts = []
        for raw in raws:
            verdicts.append(await self.scan(raw, envelope))
            await asyncio.sleep(0)  # Other clients go in between.
        return verdicts

    async def scan_and_explain(self, raw: bytes, envelope: Envelope) -> tuple[Verdict, Explanation | None]:
        began = time.perf_counter()
        try:
            message, verdict = await _off_loop_if_large(partial(self._judged, envelope), raw)
            explanation = attempt(
                partial(explain, brief=True), self._judge_for(envelope), message, verdict, otherwise=None
            )
            return self._account(message, verdict, envelope, began), explanation
        except Exception as error:
            return self._failed(envelope, error), None

    async def deliver(self, raw: bytes, envelope: Envelope) -> str:
        """Answer Dovecot for one mailbox. The hook has counted the message already."""
        judged = await _off_loop_if_large(partial(self._judged_at_delivery, envelope), raw) if envelope.user else None
        treatment = self.judge.recipients.named(envelope.user).treatment
        answer = delivery.answer(raw, judged and judged[1], self.settings.policy, treatment)
        if judged and not self._is_probe(judged[0]):
            message, verdict = judged
            attempt(self.recent.add, message, envelope, verdict, otherwise=None)
            log("delivery", verdict=verdict.label, score=verdict.score, rule=verdict.rule, header=answer.split("|")[0])
        return answer

    async def judged(self, raw: bytes, envelope: Envelope) -> tuple[Message, Verdict]:
        """This is no delivery, so it is neither counted nor logged."""
        message, verdict = await _off_loop_if_large(partial(self._judged, envelope), raw)
        await _off_loop_if_large(lambda _: message.identity, raw)
        return message, verdict

    async def learn(self, raw: bytes, label: Label, teacher: str, source: str) -> Receipt:
        """Teach one reported message. Returns once the lesson is durable."""
        require_mail(raw)
        with self._pending(1):
            return await self._report(await _off_loop_if_large(self._read_lesson, raw), label, teacher, source)

    async def learn_recent(self, recent_id: str, label: Label, teacher: str) -> Receipt:
        entry = await self.recent.entry(recent_id)
        if entry.sample.key != self.memory.key[:]:
            raise BadInput("The store has been replaced since that message came. Teach it from the mailbox instead.")
        return await self._report(Recalled.of(entry, self.judge), label, teacher, "console", entry.id)

    async def _report(
        self, message: Message, label: Label, teacher: str, source: str, entry_id: int | None = None
    ) -> Receipt:
        envelope = Envelope(source, teacher or None)
        sample = await _off_loop_if_large(lambda _: message.sample(), message.raw)
        before = self.judge.verdict(message, envelope)
        [learned] = await self._learn_samples([sample], label, teacher, source)
        if learned.outcome != "duplicate":
            self.recent.note_report(sample.identity, teacher, label, before, entry_id)
        self.judge.score(message)
        after = self.judge.verdict(message, envelope)
        return Receipt(learned.outcome, before.log_odds, after.log_odds, before.score, after.score, learned.personal)

    async def learn_batch(self, raws: Sequence[bytes], label: Label, teacher: str, source: str) -> list[Learned]:
        """Teach part of a bulk import in one commit. None of it counts as a correction."""
        for number, raw in enumerate(raws, 1):
            require_mail(raw, f"Message {number}")
        with self._pending(len(raws)):
            samples = await self._each(lambda raw: self._read_lesson(raw).sample(), raws)
            return await self._learn_samples(samples, label, teacher, source)

    async def observe(self, raws: Sequence[bytes], label: Label, user: str) -> list[str]:
        """Teach how a user has filed some mail. Return the outcome of each, which is "unjudged" if it says nothing."""

        def sample(raw: bytes) -> Sample | None:
            message = self._read_lesson(raw)
            status = message.parsed.head.value(b"x-spam-status")
            return None if label == "spam" and is_doubtful_catch(status, message.scored.site) else message.sample()

        with self._pending(len(raws)):
            samples = await self._each(sample, raws)
            wanted = [each for each in samples if each]
            learned = iter(await self._learn_samples(wanted, label, user, "sweep", observed=True) if wanted else ())
        return [next(learned).outcome if each else "unjudged" for each in samples]

    async def _observe_trapped(self, sample: Sample, teacher: str) -> None:
        await self._learn_samples([sample], "spam", teacher, "trap", observed=True)

    async def _learn_samples(
        self, samples: list[Sample], label: Label, teacher: str, source: str, *, observed: bool = False
    ) -> list[Learned]:
        request = requests.Learn(samples, LABELS.index(label), teacher, source, observed)
        return await self.learner.ask(request, list[Learned])

    async def forget(self, raws: Sequence[bytes], teacher: str) -> list[str]:
        tag = self.settings.policy.subject_tag
        with self._pending(len(raws)):
            identities = await self._each(lambda raw: identify(unwrapped(raw), tag).message, raws)
            former_names = list(await self.stored_names(teacher)) if teacher else []
            outcomes = await self.learner.ask(requests.Forget(identities, teacher, former_names), list[str])
        for identity in identities:
            self.recent.note_report(identity, teacher, None)
        return outcomes

    async def status(self) -> Status:
        return await self.learner.ask(requests.GetStatus(), Status)

    async def history(self, selection: Selection, limit: int) -> History:
        return await self.learner.ask(requests.ListHistory(await self._mapped(selection), limit), History)

    async def undo(self, selection: Selection, limit: int) -> History:
        """Remove the selected lessons, and return what they were."""
        if selection == Selection():
            raise BadInput("Say which lessons to undo: by user, since, until, search, last, label, source or ids.")
        request = requests.Undo(await self._mapped(selection), max(limit, _MOST_WITHDRAWN))
        undone = await self.learner.ask(request, History, _UNDO_SECONDS)
        for lesson in undone.entries:
            if lesson.state != "relabelled" and lesson.kind != "observation":
                self.recent.note_report(bytes.fromhex(lesson.identity), lesson.user, None)
        return replace(undone, entries=undone.entries[:limit])

    async def stored_names(self, user: str | None = None) -> dict[str, Holdings]:
        """What the store holds under each name; or under those that today's settings make this user's."""
        stored = await self.learner.ask(requests.GetUsers(), dict[str, Holdings])
        return {name: held for name, held in stored.items() if user in (None, name, self.judge.names.user(name))}

    async def backup(self) -> AsyncIterator[bytes]:
        """Yield the pieces of a backup file. This reads the journal on a thread, and feedback goes on meanwhile."""
        if not self.is_healthy:
            raise TryLater("This node has not caught up with the cluster yet. Try again, or use another node.")
        with closing(SqliteJournal(journal_path(self.settings))) as journal, closing(backup.dump(journal)) as pieces:
            while piece := await asyncio.to_thread(next, pieces, b""):
                yield piece

    async def verify(self) -> int:
        """Read this node's whole journal; return the number of lessons, or raise StoreDamaged."""
        with closing(SqliteJournal(journal_path(self.settings))) as journal:
            return await asyncio.to_thread(journal.verify)

    def _judge_for(self, envelope: Envelope) -> Judge:
        return self._guests_judge if envelope.is_guest else self.judge

    def _read(self, raw: bytes, envelope: Envelope) -> Message:
        message = self._judge_for(envelope).read(raw)
        if len(raw) > INLINE_BYTES and self.settings.recent_verdicts:
            # The record needs this, which reads every byte. So it is done here, on the thread.
            attempt(lambda: message.identity, otherwise=None)
        return message

    def _read_lesson(self, raw: bytes) -> Message:
        return self.judge.read(unwrapped(raw))

    def _judged(self, envelope: Envelope, raw: bytes) -> tuple[Message, Verdict]:
        message = self._read(raw, envelope)
        verdict = self._judge_for(envelope).verdict(message, envelope)
        if envelope.client_address in self._allowed_clients:
            stamp = delivery.client_stamp(envelope.client_address, message, self.memory.key[:])
            verdict = replace(verdict, client_stamp=stamp)
        return message, verdict

    def _judged_at_delivery(self, envelope: Envelope, raw: bytes) -> tuple[Message, Verdict] | None:
        if (status := delivery.hooks_status(raw, self.settings.policy)) is None:
            return None
        message = self._read(raw, envelope)
        envelope = delivery.as_at_hook(envelope, status, message, self.memory.key[:])
        verdict = self._judge_for(envelope).verdict(message, envelope)
        # A guest is scored on less than the hook was, so where both only scored the message, the hook's score stands.
        return None if envelope.is_guest and delivery.is_judged_alike(status, verdict) else (message, verdict)

    def _is_probe(self, message: Message) -> bool:
        return message.reading.gtube and self._probe in message.raw

    def _account(self, message: Message, verdict: Verdict, envelope: Envelope, began: float) -> Verdict:
        if self._is_probe(message):
            return Verdict("spam", verdict.score, verdict.log_odds, "GTUBE")
        seconds = time.perf_counter() - began
        metrics.messages.add(envelope.interface, verdict.label)
        metrics.scan_seconds.observe(seconds)
        metrics.score.observe(verdict.score)
        metrics.message_bytes.observe(len(message.raw))
        attempt(self.recent.add, message, envelope, verdict, otherwise=None)
        if verdict.action != "reject":
            attempt(self.sent.notice_scanned, message, envelope, otherwise=None)
        if self.settings.feedback.traps:
            attempt(self._traps.notice, message, envelope, verdict, otherwise=None)
        write(
            f"scan interface={envelope.interface} queue_id={quoted(envelope.queue_id[:100] or '-')} "
            f"verdict={verdict.label} score={verdict.score} rule={verdict.rule} action={verdict.action} "
            f"bytes={len(message.raw)} ms={seconds * 1000:.2f}"
        )
        return verdict

    def _failed(self, envelope: Envelope, error: Exception) -> Verdict:
        metrics.errors.add("scan")
        log_fault("scan_failed", error, queue_id=envelope.queue_id or "-")
        return self.unscanned(envelope, "error")

    async def _mapped(self, selection: Selection) -> Selection:
        if not selection.user:
            return selection
        user = self.judge.names.teacher(selection.user)
        return replace(selection, user=user, former_names=list(await self.stored_names(user)))

    @staticmethod
    async def _each(work: Callable[[bytes], T], raws: Sequence[bytes]) -> list[T]:
        results = []
        for raw in raws:
            results.append(await _off_loop_if_large(work, raw))
            await asyncio.sleep(0)  # Scans go in between.
        return results

    @contextmanager
    def _pending(self, reports: int) -> Iterator[None]:
        if self._pending_reports + reports > _MOST_PENDING_REPORTS:
            metrics.refusals.add("busy")
            raise TryLater("Too much feedback is waiting to be stored. Try again.")
        self._pending_reports += reports
        try:
            yield
        finally:
            self._pending_reports -= reports
