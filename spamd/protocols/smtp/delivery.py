"""One message on its way through the SMTP or LMTP filter: from MAIL to the next hop's last reply."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial

from spamd.filter.access.callers import Caller
from spamd.filter.marking import QUARANTINE_HEADER
from spamd.filter.service import INLINE_BYTES, Filter
from spamd.mail.headers.rewriting import rewrite
from spamd.protocols.end_of_message import end_of_message, not_logged_in, report_label
from spamd.protocols.smtp import wire
from spamd.protocols.smtp.relay import NextHop, Relay, RelayError, is_lmtp
from spamd.store.lesson import Label
from spamd.telemetry import metrics
from spamd.telemetry.log import log
from spamd.verdict import Envelope

_RELAY_FAILED = b"451 4.4.1 The spam filter's next hop is unavailable, try again later"
_TOO_MANY_RECIPIENTS = b"452 4.5.3 Too many recipients"


class Delivery:
    """Each method returns the reply for the client. Trouble with the next hop is a 451, and never raises."""

    _hop: NextHop | None = None
    _has_forwarded = False

    def __init__(self, service: Filter, relay: Relay, envelope: Envelope, caller: Caller) -> None:
        self._service, self._relay, self._envelope = service, relay, envelope
        self._recipients: list[str] = []
        self._reports: list[Label] = []  # For each report address. A message has these or recipients, never both.
        envelope.recipients = self._recipients
        service.callers.confine(envelope, caller)
        # SMTP has one reply for all recipients. If LMTP failed only some, a retry would repeat it to the others.
        is_one_by_one = envelope.interface == "smtp" and is_lmtp(service.settings.relay)
        self._most_recipients = 1 if is_one_by_one else service.settings.limits.recipients

    @property
    def recipient_count(self) -> int:
        return len(self._recipients) + len(self._reports)

    @property
    def refusal_of_data(self) -> bytes | None:
        if not self._hop:
            return _RELAY_FAILED
        return None if self.recipient_count else b"503 5.5.1 No valid recipients"

    async def begin(self, sender: wire.Path, forwarded: Mapping[str, str]) -> bytes:
        self._has_forwarded = bool(forwarded)
        try:
            self._hop, reply = await self._relay.begin(self._service.settings, forwarded, sender)
        except RelayError as error:
            return self._failed(error)
        return reply

    async def add(self, recipient: wire.Path) -> bytes:
        if not (hop := self._hop):
            return _RELAY_FAILED
        if (label := report_label(self._service, recipient.address)) and not self._has_forwarded:
            return not_logged_in(self._envelope.interface)
        # A report has its own answer, so it cannot share a message with other recipients. Those are sent again.
        is_mixed = self.recipient_count and label != (self._reports[0] if self._reports else None)
        if is_mixed or self.recipient_count >= self._most_recipients:
            metrics.refusals.add("recipients")
            return _TOO_MANY_RECIPIENTS
        if label:
            self._reports.append(label)
            return b"250 2.1.5 Ok"
        try:
            reply = await hop.ask(recipient.command(hop.extensions))
        except RelayError as error:
            return self._failed(error)
        if reply.startswith(b"2"):
            self._recipients.append(recipient.address)
        return reply

    async def finish(self, raw: bytes) -> list[bytes]:
        """Scan the message and pass it on. Returns a reply for each recipient."""
        if self._has_forwarded:
            self._envelope.login = wire.login_of_sender(raw, self._envelope.queue_id)
        refusal, marks, is_quarantined = await end_of_message(self._service, self._envelope, raw, self._reports)
        if not marks:
            return [refusal or b"250 2.0.0 Reported"] * self.recipient_count
        if is_quarantined:
            marks.add.append(QUARANTINE_HEADER)
        mark = partial(rewrite, raw, *marks)
        head, offset = mark() if len(raw) <= INLINE_BYTES else await asyncio.to_thread(mark)
        began = time.perf_counter()
        replies = await self._pass_on(head, raw, offset)
        metrics.relay_seconds.observe(time.perf_counter() - began)
        if is_quarantined and any(reply.startswith(b"2") for reply in replies):
            metrics.actions.add("quarantine")
        return replies

    def close(self) -> None:
        hop, self._hop = self._hop, None
        if hop:
            hop.quit()

    async def _pass_on(self, head: bytes, raw: bytes, offset: int) -> list[bytes]:
        hop, count = self._hop, self.recipient_count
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
        self._relay.release(hop)
        return replies

    def _failed(self, error: RelayError) -> bytes:
        self._hop = None
        metrics.errors.add("relay")
        if not self._envelope.is_guest:  # A guest could provoke the next hop, to get this node taken out of service.
            metrics.note_turned_away()
        log("relay_failed", relay=self._service.settings.relay, queue_id=self._envelope.queue_id or "-", cause=error)
        return _RELAY_FAILED
