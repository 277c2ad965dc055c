"""What every protocol calls: scan mail and teach it."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from msgspec.structs import replace

from spamd.errors import BadInput, TryLater
from spamd.filter.access.callers import Callers, Networks, as_told
from spamd.filter.doctor_probe import probe_text
from spamd.filter.judge import Judge
from spamd.filter.lookup.record import Recent
from spamd.filter.marking import client_stamp
from spamd.filter.message import Message
from spamd.filter.teaching.own_catches import is_doubtful_catch
from spamd.filter.teaching.sent_mail import SentMail
from spamd.filter.teaching.traps import Traps
from spamd.learning import requests
from spamd.learning.learner_client import LearnerClient
from spamd.learning.requests import Learned, Receipt
from spamd.learning.shared_memory import Memory
from spamd.mail.recognising import require_mail
from spamd.mail.unwrapping import unwrapped
from spamd.settings.schema import Settings
from spamd.store.lesson import LABELS, Label, Sample
from spamd.telemetry import metrics
from spamd.telemetry.faults import attempt
from spamd.telemetry.log import log, log_fault, quoted, write
from spamd.verdict import Envelope, Verdict

INLINE_BYTES = 1 << 20  # A larger message is read on a thread, so that it does not hold up the rest.
_MOST_PENDING_REPORTS = 4000
T = TypeVar("T")


async def _off_loop_if_large(work: Callable[[bytes], T], raw: bytes) -> T:
    return work(raw) if len(raw) <= INLINE_BYTES else await asyncio.to_thread(work, raw)


async def read_each(work: Callable[[bytes], T], raws: Sequence[bytes]) -> list[T]:
    results = []
    for raw in raws:
        results.append(await _off_loop_if_large(work, raw))
        await asyncio.sleep(0)  # Scans go in between.
    return results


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
        self.sent = SentMail(learner)
        self._pending_reports, self._probe = 0, probe_text(token).encode()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Called again on reload, so protocols read `settings` afresh for each message."""
        self.settings, self.judge = settings, Judge(self.memory, settings)
        self._allowed_clients = Networks([*settings.policy.allow_networks, *settings.policy.own_networks])
        self._traps = Traps(settings.feedback, self.judge.names, self._observe_trapped)
        self.callers = Callers(settings, self.judge.names)
        self.recent.configure(settings, self.judge)
        self.sent.configure(self.judge)

    @property
    def is_healthy(self) -> bool:
        return bool(self.memory.is_current[0])

    async def read(self, raw: bytes) -> Message:
        """Up to INLINE_BYTES, this waits for nothing, and so neither does `scan`."""
        if len(raw) <= INLINE_BYTES:
            return self.judge.read(raw)
        message = await asyncio.to_thread(self.judge.read, raw)
        await asyncio.to_thread(lambda: attempt(lambda: message.identity, otherwise=None))  # It reads every byte.
        return message

    async def scan(self, raw: bytes, envelope: Envelope) -> tuple[Verdict, Message | None]:
        """Judge arriving mail, and count, record and log it. There is no message if the scan failed."""
        began = time.perf_counter()
        try:
            message = await self.read(raw)
            verdict = self.judge.verdict(message, envelope)
            if self.is_probe(message):
                return Verdict(
                    "spam", verdict.score, "GTUBE", log_odds=verdict.log_odds, shadow=verdict.shadow
                ), message
            self._account(message, verdict, envelope, time.perf_counter() - began)
            if envelope.client_address in self._allowed_clients:
                stamp = client_stamp(envelope.client_address, message.reading.origin.address, message.tokenizer.key)
                verdict = replace(verdict, client_stamp=stamp)
            return as_told(verdict, envelope), message
        except Exception as error:
            metrics.errors.add("scan")
            log_fault("scan_failed", error, queue_id=envelope.queue_id or "-")
            return self.unscanned(envelope, "error"), None

    def unscanned(self, envelope: Envelope, cause: str) -> Verdict:
        """Account for mail that passes without a scan: `cause` is too_large, error or skipped."""
        metrics.unscanned.add(cause)
        log("unscanned", interface=envelope.interface, queue_id=envelope.queue_id or "-", cause=cause)
        treatments = [recipient.treatment for recipient in self.judge.recipients.of(envelope)]
        required, shadow = treatments[0].required_score, any(each.shadow for each in treatments)
        return Verdict("unsure", 0.0, "UNSCANNED", required_score=required, shadow=shadow)

    def is_probe(self, message: Message) -> bool:
        """Whether it is the test spam of `spamd doctor`, which is neither counted nor recorded."""
        return message.reading.gtube and self._probe in message.raw

    async def learn(self, raw: bytes, label: Label, teacher: str, source: str) -> Receipt:
        """Teach one reported message. Returns once the lesson is durable."""
        require_mail(raw)
        with self.pending(1):
            return await self._report(await _off_loop_if_large(self._read_lesson, raw), label, teacher, source)

    async def learn_recent(self, recent_id: str, label: Label, teacher: str) -> Receipt:
        entry = await self.recent.entry(recent_id)
        if entry.sample.key != self.memory.key[:]:
            raise BadInput("The store has been replaced since that message came. Teach it from the mailbox instead.")
        return await self._report(self.judge.recall(entry), label, teacher, "console", entry.id)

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
        with self.pending(len(raws)):
            samples = await read_each(lambda raw: self._read_lesson(raw).sample(), raws)
            return await self._learn_samples(samples, label, teacher, source)

    async def observe(self, raws: Sequence[bytes], label: Label, user: str) -> list[str]:
        """Teach how a user has filed some mail. Return the outcome of each, which is "unjudged" if it says nothing."""

        def sample(raw: bytes) -> Sample | None:
            message = self._read_lesson(raw)
            status = message.parsed.head.value(b"x-spam-status")
            return None if label == "spam" and is_doubtful_catch(status, message.scored.site) else message.sample()

        with self.pending(len(raws)):
            samples = await read_each(sample, raws)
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

    def _read_lesson(self, raw: bytes) -> Message:
        return self.judge.read(unwrapped(raw))

    def _account(self, message: Message, verdict: Verdict, envelope: Envelope, seconds: float) -> None:
        metrics.messages.add(envelope.interface, verdict.label)
        metrics.scan_seconds.observe(seconds)
        metrics.score.observe(as_told(verdict, envelope).score)  # Anyone may read the metrics.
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

    @contextmanager
    def pending(self, reports: int) -> Iterator[None]:
        if self._pending_reports + reports > _MOST_PENDING_REPORTS:
            metrics.refusals.add("busy")
            raise TryLater("Too much feedback is waiting to be stored. Try again.")
        self._pending_reports += reports
        try:
            yield
        finally:
            self._pending_reports -= reports
