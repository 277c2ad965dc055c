"""One message on its way through the SMTP or LMTP filter: from MAIL to the next hop's last reply."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from spamd.filter.access.callers import Caller
from spamd.filter.marking import QUARANTINE_HEADER, marks_for
from spamd.filter.service import INLINE_BYTES, Filter
from spamd.filter.verdict import Envelope, Verdict
from spamd.mail.headers.rewriting import rewrite
from spamd.protocols import forwards
from spamd.protocols.smtp import wire
from spamd.protocols.smtp.relay import NextHop, Relay, RelayError, is_lmtp
from spamd.store.lesson import Label
from spamd.telemetry import health, metrics
from spamd.telemetry.log import log

_RELAY_FAILED = b"451 4.4.1 The spam filter's next hop is unavailable, try again later\r\n"
_TOO_MANY_RECIPIENTS = b"452 4.5.3 Too many recipients\r\n"
_BAD_RECIPIENT = b"501 5.5.4 Syntax: RCPT TO:<address>\r\n"


class Delivery:
    """Each method returns the replies for the client. Trouble with the next hop is a 451, and never raises."""

    _hop: NextHop | None = None
    _label: Label | None = None  # If this is a report. Then no recipient is passed on.
    _has_forwarded = False
    is_open = False  # Whether the next hop accepted the sender.

    def __init__(self, service: Filter, relay: Relay, envelope: Envelope, caller: Caller) -> None:
        self._service, self._relay, self._envelope = service, relay, envelope
        self.recipients: list[str] = []
        envelope.recipients = self.recipients
        service.callers.confine(envelope, caller)
        # SMTP has one reply for all recipients. If LMTP failed only some, a retry would repeat it to the others.
        is_one_by_one = envelope.interface == "smtp" and is_lmtp(service.settings.relay)
        self._most_recipients = 1 if is_one_by_one else service.settings.limits.recipients

    @property
    def refusal_of_data(self) -> bytes | None:
        if not self._hop:
            return _RELAY_FAILED
        return None if self.recipients else b"503 5.5.1 No valid recipients\r\n"

    async def begin(
        self, sender: wire.Path, recipients: Sequence[wire.Path | None], forwarded: Mapping[str, str]
    ) -> list[bytes]:
        """Send MAIL, along with the recipients that the client pipelined after it."""
        batch, self._has_forwarded = self._next_batch(recipients), bool(forwarded)
        try:
            self._hop, replies = await self._relay.begin(self._service.settings, forwarded, [sender, *batch])
        except RelayError as error:
            replies = [self._failed(error)]
        self.is_open = replies[0].startswith(b"2")
        if not self.is_open:  # Its 503 for each recipient would make a temporary failure look permanent.
            return replies[:1] * (1 + len(recipients))
        self._note(batch, replies[1:])
        return replies + await self.add(recipients[len(batch) :])

    async def add(self, recipients: Sequence[wire.Path | None]) -> list[bytes]:
        """None stands for a command that could not be parsed."""
        replies: list[bytes] = []
        while waiting := recipients[len(replies) :]:
            if not (hop := self._hop):
                replies.append(_RELAY_FAILED)
            elif waiting[0] and (label := forwards.report_label(self._service, waiting[0].address)):
                replies.append(self._add_report_address(waiting[0].address, label))
            elif batch := self._next_batch(waiting):
                try:
                    answers = await hop.ask([path.command(hop.extensions) for path in batch])
                except RelayError as error:
                    answers = [self._failed(error)] * len(batch)
                self._note(batch, answers)
                replies += answers
            else:
                metrics.refusals.add("recipients" if waiting[0] else "malformed")
                replies.append(_TOO_MANY_RECIPIENTS if waiting[0] else _BAD_RECIPIENT)
        return replies

    async def finish(self, raw: bytes) -> list[bytes]:
        """Scan the message and pass it on. Returns a reply for each recipient."""
        if self._has_forwarded:
            self._envelope.login = wire.login_of_sender(raw, self._envelope.queue_id)
        if self._label:
            return [await self._take_report(raw, self._label)] * len(self.recipients)
        verdict = await self._service.scan(raw, self._envelope)
        if verdict.action == "reject":
            metrics.actions.add("reject")
            return [wire.REJECTED] * len(self.recipients)
        is_small = len(raw) <= INLINE_BYTES
        head, offset = self._mark(raw, verdict) if is_small else await asyncio.to_thread(self._mark, raw, verdict)
        began = time.perf_counter()
        replies = await self._pass_on(head, raw, offset)
        metrics.relay_seconds.observe(time.perf_counter() - began)
        if verdict.action == "quarantine" and any(reply.startswith(b"2") for reply in replies):
            metrics.actions.add("quarantine")
        return replies

    def close(self) -> None:
        hop, self._hop = self._hop, None
        if hop:
            hop.quit()

    def _next_batch(self, recipients: Sequence[wire.Path | None]) -> list[wire.Path]:
        batch = []
        for path in recipients[: max(0, self._most_recipients - len(self.recipients))]:
            if not path or self._label or forwards.report_label(self._service, path.address):
                break
            batch.append(path)
        return batch

    def _add_report_address(self, address: str, label: Label) -> bytes:
        """A report has its own answer, so it cannot share a message with other recipients. Those are sent again."""
        if not self._has_forwarded:
            return forwards.refusal(self._envelope.interface, forwards.not_logged_in()) + b"\r\n"
        if len(self.recipients) >= self._most_recipients or (self.recipients and label != self._label):
            return _TOO_MANY_RECIPIENTS
        self._label = label
        self.recipients.append(address)
        return b"250 2.1.5 Ok\r\n"

    async def _take_report(self, raw: bytes, label: Label) -> bytes:
        try:
            await forwards.take_report(self._service, raw, [label], self._envelope.login)
        except Exception as error:
            return forwards.refusal(self._envelope.interface, error) + b"\r\n"
        return b"250 2.0.0 Reported\r\n"

    def _note(self, batch: list[wire.Path], replies: list[bytes]) -> None:
        self.recipients += [path.address for path, reply in zip(batch, replies, strict=True) if reply.startswith(b"2")]

    def _mark(self, raw: bytes, verdict: Verdict) -> tuple[bytes, int]:
        marks = marks_for(verdict, self._service.settings.policy)
        if verdict.action == "quarantine":
            marks.add.append(QUARANTINE_HEADER)
        return rewrite(raw, *marks)

    async def _pass_on(self, head: bytes, raw: bytes, offset: int) -> list[bytes]:
        hop, count = self._hop, len(self.recipients)
        if not hop:
            return [_RELAY_FAILED] * count
        replies: list[bytes] = []
        try:
            if refusal := await hop.send_data(wire.data_pieces(head, raw, offset)):
                return [refusal] * count
            while len(replies) < count:
                replies += [await hop.reply()] * (1 if hop.is_lmtp else count)
        except RelayError as error:
            return replies + [self._failed(error)] * (count - len(replies))
        self._hop = None
        hop.release()
        return replies

    def _failed(self, error: RelayError) -> bytes:
        self._hop = None
        metrics.errors.add("relay")
        if not self._envelope.is_guest:  # A guest could provoke the next hop, to get this node taken out of service.
            health.note_turned_away()
        log("relay_failed", relay=self._service.settings.relay, queue_id=self._envelope.queue_id or "-", cause=error)
        return _RELAY_FAILED
