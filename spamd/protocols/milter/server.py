"""The milter protocol, version 6: one connection for each SMTP session, and many messages on it."""

import asyncio
import math
import socket
from collections.abc import Callable
from functools import partial
from operator import length_hint

from spamd.errors import BadInput
from spamd.filter.service import assemble
from spamd.filter.teaching.sent_mail import HEAD_BYTES
from spamd.protocols.connections import PIECE_BYTES, Connection, ConnectionLimiter
from spamd.protocols.end_of_message import BUSY, end_of_message, not_logged_in, report_label
from spamd.protocols.milter import wire
from spamd.protocols.milter.wire import BODY, END, HEADER, MACROS, Negotiation, Packet
from spamd.store.lesson import Label
from spamd.telemetry import metrics
from spamd.telemetry.log import log
from spamd.verdict import Envelope

_CONTENT_GRACE_SECONDS = 7210  # As long as libmilter waits.
_LONGEST_COMMAND = 8192  # That a mail server sends, apart from content.
_MOST_PACKETS_AHEAD = 200  # Of our answer to a message. A mail server sends none.
_HOLD = wire.packet(b"q", b"spamd: score at or above quarantine_score\0")
_TOO_MANY_FORGERIES = wire.refusal(b"552 5.3.4 The message has more than %d X-Spam headers" % wire.MOST_FORGERIES)


def listener(limiter: ConnectionLimiter) -> Callable[[], asyncio.Protocol]:
    return partial(_MilterConnection, limiter)


class _Transaction(wire.Content):
    """One message on its way through the milter, and the memory that it takes."""

    size = 0
    other_bytes = 0  # Of the envelope, and of what is kept after the content is dropped.
    is_skipped = is_too_large = is_deferred = False

    def __init__(self, envelope: Envelope) -> None:
        super().__init__()
        self.recipients: list[str] = []
        self.reports: dict[bytes, Label] = {}  # The recipients that are report addresses, as they were given.
        self.sent_head = b""  # A logged-in user's first headers, kept when the content is dropped.
        self.envelope, envelope.recipients = envelope, self.recipients

    @property
    def is_report(self) -> bool:
        """A stranger's mail to a report address must still reach its other recipients."""
        return bool(self.reports) and bool(self.envelope.login or not self.recipients)

    @property
    def is_kept(self) -> bool:
        """Whether its content is needed, for a scan or for a report."""
        return not self.is_too_large and (self.is_report or not self.is_skipped)

    @property
    def memory(self) -> int:
        pieces = len(self.headers) + len(self.body)
        return self.other_bytes + (self.size if pieces else 0) + PIECE_BYTES * pieces

    def drop_content(self) -> None:
        known = len(self.forged)
        if self.envelope.login and self.headers:
            lines = b"".join(header.rstrip(b"\0").replace(b"\0", b":", 1) + b"\n" for header in self.headers)
            kept = lines[: HEAD_BYTES - len(self.sent_head)]
            self.sent_head += kept
            self.other_bytes += len(kept)
        super().drop_content()
        self.other_bytes += sum(len(name) + PIECE_BYTES for name in self.forged[known:])

    def defer(self) -> None:
        self.is_deferred, self.other_bytes, self.sent_head = True, 0, b""
        for kept in self.headers, self.body, self.forged, self.recipients, self.reports:
            kept.clear()


class _MilterConnection(Connection, asyncio.Protocol):
    _negotiation: Negotiation | None = None
    _mail: _Transaction | None = None
    _is_scanning = False
    _client_address = _login = _queue_id = ""

    def __init__(self, limiter: ConnectionLimiter) -> None:
        super().__init__(limiter)
        self._decoder = wire.Decoder()

    @property
    def is_busy(self) -> bool:
        return self._mail is not None

    def dismiss(self) -> None:
        """A milter cannot speak out of turn. The mail server applies its default action."""
        self.link.close()

    def give_way(self) -> None:
        if self._mail:
            self._mail.defer()
        self._decoder.drop_content()
        self.hold(0)
        if not self._mail or len(self._decoder.unfinished) > _LONGEST_COMMAND:
            self.link.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = transport.get_extra_info("socket")
        self.enter(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.leave()

    def pause_writing(self) -> None:
        self.link.pause_reading()

    def resume_writing(self) -> None:
        if not self._is_scanning:
            self.link.resume_reading()

    def data_received(self, data: bytes) -> None:
        self._has_replied = False
        self.note_progress(len(data))
        try:
            self._handle(self._decoder.feed(data))
        except BadInput as error:
            self._hang_up(error)
        if not (self._has_replied or self.link.is_closing()) and self._socket.family != socket.AF_UNIX:
            # Postfix holds back its next packets until TCP acknowledges these, which with no reply takes 40 ms.
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _hang_up(self, error: BadInput) -> None:
        metrics.refusals.add("malformed")
        log("refused", interface=self.limiter.interface, cause=str(error))
        self.link.close()

    def _handle(self, packets: list[Packet]) -> None:
        remaining, negotiation, mail = iter(packets), self._negotiation, self._mail
        for command, payload in remaining:
            if command == MACROS:
                if payload[:1] not in b"LB":  # Postfix repeats them before each header and each chunk.
                    self._note_macros(payload)
                continue
            if command == HEADER and mail:
                mail.headers.append(payload)
                mail.size += len(payload)
            elif command == BODY and mail:
                mail.body.append(payload)
                mail.size += len(payload)
            elif command == END and mail and negotiation:
                if length_hint(remaining) > _MOST_PACKETS_AHEAD:
                    raise BadInput("The client did not wait for the answer to a message.")
                mail.body.append(payload)
                mail.size += len(payload)
                self._account()
                self._is_scanning = True
                self.link.pause_reading()
                self.task = asyncio.create_task(self._end(mail, negotiation, list(remaining)))
                return
            elif command == wire.RECIPIENT and mail and negotiation:
                reply = self._add_recipient(mail, payload[:1000], can_refuse=command in negotiation.answered)
                if command in negotiation.answered:
                    self._reply(reply)
                continue
            else:
                self._command(command, payload)
                if self.link.is_closing():
                    return
            negotiation, mail = self._negotiation, self._mail
            if negotiation and command in negotiation.answered:
                self._reply(wire.CONTINUE)
        self._account()
        self._set_deadline()

    def _set_deadline(self) -> None:
        """A mail server tells us nothing while its own client talks, for as long as that client likes.

        Hanging up then would let the mail through unscanned. But once it starts on the content, it has all of it.
        """
        mail = self._mail
        if not self._negotiation or self._decoder.is_in_content:
            grace = 0.0
        else:
            grace = _CONTENT_GRACE_SECONDS if mail and (mail.size or mail.body) else math.inf
        if grace != self.grace:
            self.start_clock()
        self.grace = grace

    def _note_macros(self, payload: bytes) -> None:
        if payload[0] == wire.MAIL:
            self._login = wire.macro(payload, b"auth_authen")[:1000]
        self._queue_id = wire.macro(payload, b"i")[:100] or self._queue_id

    def _command(self, command: int, payload: bytes) -> None:
        if command == wire.OPTIONS and not self._negotiation:
            is_refused, reports = not self.is_admitted, self.service.settings.feedback.report_addresses
            takes_reports = bool(reports.spam or reports.ham)
            self._negotiation = Negotiation(payload, answer_all=is_refused, answer_recipients=takes_reports)
            self._reply(self._negotiation.reply)
        elif not self._negotiation:
            raise BadInput("The first packet must offer options.")
        elif not self.is_admitted:
            self._reply(wire.TRY_LATER)
            self.link.close()
        elif command == wire.MAIL:
            sender = wire.mailbox(payload[:1000])
            self._mail = _Transaction(Envelope(self.limiter.interface, None, sender, (), self._client_address))
            if self._login and self.is_trusted:
                self._mail.envelope.login = self._login
            self._mail.is_skipped = bool(self._login) and not self.service.settings.policy.scan_authenticated
        elif command == wire.ABORT:
            self._forget_mail()
        elif command == wire.CONNECT:
            self._client_address = wire.client_address(payload[:1000])
        elif command == wire.RESTART:
            self._forget_mail()
            self._client_address = ""
        elif command == wire.QUIT:
            self.link.close()
        elif command not in (wire.HELO, wire.DATA, wire.END_OF_HEADERS, wire.UNKNOWN):
            raise BadInput(f"The command {chr(command)!a} is unknown or out of order.")

    def _add_recipient(self, mail: _Transaction, payload: bytes, *, can_refuse: bool) -> bytes:
        address = wire.mailbox(payload)
        label = report_label(self.service, address)
        if label and can_refuse and not mail.envelope.login:
            return wire.refusal(not_logged_in(self.limiter.interface))
        if label:
            mail.reports[payload.partition(b"\0")[0]] = label
        elif len(mail.recipients) <= self.service.settings.limits.recipients:
            mail.recipients.append(address)
        else:  # Those we have no room for get the site's verdict.
            mail.recipients[-1] = ""
            return wire.CONTINUE
        mail.other_bytes += len(payload) + PIECE_BYTES
        return wire.CONTINUE

    def _account(self) -> None:
        """Hold the memory that the message needs, and free the rest."""
        if mail := self._mail:
            mail.is_too_large |= mail.size > self.service.settings.max_message_bytes
            if mail.is_deferred:
                mail.defer()
                self._decoder.drop_content()
            elif not mail.is_kept:
                mail.drop_content()
        if not self.hold(len(self._decoder.unfinished) + (mail.memory if mail else 0)):
            self.give_way()

    async def _end(self, mail: _Transaction, negotiation: Negotiation, later: list[Packet]) -> None:
        try:
            reply = await self.serve(partial(self._answer, mail, negotiation), at_once=self.is_trusted)
            self._is_scanning = False
            if not self.link.is_closing():
                self._reply(reply)
                self._forget_mail()
                self.link.resume_reading()
                self._handle(later)
        except BadInput as error:
            self._hang_up(error)
        except Exception:
            self.link.abort()
            raise

    async def _answer(self, mail: _Transaction, negotiation: Negotiation) -> bytes:
        service, envelope, raw = self.service, mail.envelope, b""
        if mail.is_deferred:
            return wire.refusal(BUSY)
        envelope.queue_id = self._queue_id
        service.callers.confine(envelope, self.caller)
        if mail.is_kept:
            mail.body.insert(0, mail.head(negotiation))
            raw = await assemble(mail.body)
        reports = list(mail.reports.values()) if mail.is_report else []
        unscanned = "skipped" if mail.is_skipped else ""
        if mail.is_too_large and (reports or not mail.is_skipped):
            unscanned = "too_large"
        refusal, marks, is_quarantined = await end_of_message(service, envelope, raw, reports, unscanned)
        if not marks:
            return wire.refusal(refusal) if refusal else wire.DISCARD
        if not marks.shadow and mail.has_too_many_forgeries:
            metrics.refusals.add("too_large")
            return _TOO_MANY_FORGERIES
        if mail.sent_head:
            service.sent.notice(mail.sent_head, envelope)
        # A user's outgoing mail carries no verdict: other sites' filters and readers have no use for ours.
        edits = mail.edits(negotiation, marks._replace(add=[]) if mail.is_skipped else marks)
        if mail.reports and negotiation.can_drop_recipients:
            edits += b"".join(wire.packet(b"-", address + b"\0") for address in mail.reports)
        if is_quarantined and negotiation.can_quarantine:
            metrics.actions.add("quarantine")
            edits += _HOLD
        return edits + wire.CONTINUE

    def _reply(self, packets: bytes) -> None:
        self._has_replied = True
        self.link.write(packets)

    def _forget_mail(self) -> None:
        self._mail, self._login, self._queue_id = None, "", ""
