"""The milter protocol, version 6: one connection for each SMTP session, and many messages on it."""

import asyncio
import math
import socket
from collections.abc import Callable
from functools import partial
from operator import length_hint
from typing import cast

from spamd.errors import BadInput
from spamd.filter.marking import marks_for
from spamd.filter.service import INLINE_BYTES, Filter, assemble
from spamd.filter.verdict import Envelope, Verdict
from spamd.protocols import forwards
from spamd.protocols.connection import too_large
from spamd.protocols.connection_limits import PIECE_BYTES, ConnectionLimiter, Seat
from spamd.protocols.milter import wire
from spamd.protocols.milter.mail import Mail
from spamd.protocols.milter.wire import BODY, END, HEADER, MACROS, Negotiation, Packet
from spamd.protocols.smtp.wire import BUSY, REJECTED
from spamd.telemetry import metrics
from spamd.telemetry.log import log

_CONTENT_GRACE_SECONDS = 7210  # As long as libmilter waits.
_LONGEST_COMMAND = 8192  # That a mail server sends, apart from content.
_MOST_PACKETS_AHEAD = 200  # Of our answer to a message. A mail server sends none.
_BUSY = wire.refusal(BUSY.rstrip())
_HOLD = wire.packet(b"q", b"spamd: score at or above quarantine_score\0")
_TOO_MANY_FORGERIES = wire.refusal(b"552 5.3.4 The message has more than %d X-Spam headers" % wire.MOST_FORGERIES)


def listener(service: Filter, limiter: ConnectionLimiter, interface: str) -> Callable[[], asyncio.Protocol]:
    return partial(_Connection, service, limiter, interface)


class _Connection(asyncio.Protocol):
    _transport: asyncio.Transport
    _seat: Seat
    _negotiation: Negotiation | None = None
    _mail: Mail | None = None
    _is_scanning = False
    _client_address = _login = _queue_id = ""

    def __init__(self, service: Filter, limiter: ConnectionLimiter, interface: str) -> None:
        self._service, self._limiter, self._interface = service, limiter, interface
        self._decoder = wire.Decoder()

    @property
    def busy(self) -> bool:
        return self._mail is not None

    def dismiss(self) -> None:
        """A milter cannot speak out of turn. The mail server applies its default action."""
        self._transport.close()

    def give_way(self) -> None:
        if self._mail:
            self._mail.defer()
        self._decoder.drop_content()
        self._seat.hold(0)
        if not self._mail or len(self._decoder.unfinished) > _LONGEST_COMMAND:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._socket = transport.get_extra_info("socket")
        self._seat = Seat(self._limiter, self, self._transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._seat.leave()

    def pause_writing(self) -> None:
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        if not self._is_scanning:
            self._transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        self._has_replied = False
        self._seat.note_progress(len(data))
        try:
            self._handle(self._decoder.feed(data))
        except BadInput as error:
            self._hang_up(error)
        if not (self._has_replied or self._transport.is_closing()) and self._socket.family != socket.AF_UNIX:
            # Postfix holds back its next packets until TCP acknowledges these, which with no reply takes 40 ms.
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _hang_up(self, error: BadInput) -> None:
        metrics.refusals.add("malformed")
        log("refused", interface=self._interface, cause=str(error))
        self._transport.close()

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
                if chunks := self._end(mail, negotiation):
                    self._transport.pause_reading()
                    self._is_scanning, work = True, partial(self._end_later, mail, negotiation, chunks, list(remaining))
                    self._seat.work_on(work, at_once=self._seat.is_trusted)
                    return
            elif command == wire.RECIPIENT and mail and negotiation:
                reply = self._add_recipient(mail, payload[:1000], can_refuse=command in negotiation.answered)
                if command in negotiation.answered:
                    self._reply(reply)
                continue
            else:
                self._command(command, payload)
                if self._transport.is_closing():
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
        seat, mail = self._seat, self._mail
        if not self._negotiation or self._decoder.is_in_content:
            grace = 0.0
        else:
            grace = _CONTENT_GRACE_SECONDS if mail and (mail.size or mail.body) else math.inf
        if grace != seat.grace:
            seat.start_clock()
        seat.grace = grace

    def _note_macros(self, payload: bytes) -> None:
        if payload[0] == wire.MAIL:
            self._login = wire.macro(payload, b"auth_authen")[:1000]
        self._queue_id = wire.macro(payload, b"i")[:100] or self._queue_id

    def _command(self, command: int, payload: bytes) -> None:
        if command == wire.OPTIONS and not self._negotiation:
            is_refused, reports = not self._seat.is_admitted, self._service.settings.feedback.report_addresses
            takes_reports = bool(reports.spam or reports.ham)
            self._negotiation = Negotiation(payload, answer_all=is_refused, answer_recipients=takes_reports)
            self._reply(self._negotiation.reply)
        elif not self._negotiation:
            raise BadInput("The first packet must offer options.")
        elif not self._seat.is_admitted:
            self._reply(wire.TRY_LATER)
            self._transport.close()
        elif command == wire.MAIL:
            self._mail = Mail(Envelope(self._interface, None, wire.mailbox(payload[:1000]), (), self._client_address))
            if self._login and self._seat.is_trusted:
                self._mail.envelope.login = self._login
            self._mail.is_skipped = bool(self._login) and not self._service.settings.policy.scan_authenticated
        elif command == wire.ABORT:
            self._forget_mail()
        elif command == wire.CONNECT:
            self._client_address = wire.client_address(payload[:1000])
        elif command == wire.RESTART:
            self._forget_mail()
            self._client_address = ""
        elif command == wire.QUIT:
            self._transport.close()
        elif command not in (wire.HELO, wire.DATA, wire.END_OF_HEADERS, wire.UNKNOWN):
            raise BadInput(f"The command {chr(command)!a} is unknown or out of order.")

    def _add_recipient(self, mail: Mail, payload: bytes, *, can_refuse: bool) -> bytes:
        address = wire.mailbox(payload)
        label = forwards.report_label(self._service, address)
        if label and can_refuse and not mail.envelope.login:
            return wire.refusal(forwards.refusal(self._interface, forwards.not_logged_in()))
        if label:
            mail.reports[payload.partition(b"\0")[0]] = label
        elif len(mail.recipients) <= self._service.settings.limits.recipients:
            mail.recipients.append(address)
        else:  # Those we have no room for get the site's verdict.
            mail.recipients[-1] = ""
            return wire.CONTINUE
        mail.other_bytes += len(payload) + PIECE_BYTES
        return wire.CONTINUE

    def _account(self) -> None:
        """Keep the message only while it will be scanned."""
        if mail := self._mail:
            mail.is_too_large |= mail.size > self._service.settings.max_message_bytes
            if mail.is_deferred:
                mail.defer()
                self._decoder.drop_content()
            elif mail.is_too_large or (mail.is_skipped and not mail.is_report):
                mail.shed()
        if not self._seat.hold(len(self._decoder.unfinished) + (mail.memory if mail else 0)):
            self.give_way()

    def _end(self, mail: Mail, negotiation: Negotiation) -> list[bytes] | None:
        """Answer now, or return the chunks of a message that has to wait: for the learner, a thread or its turn."""
        self._account()
        mail.envelope.queue_id = self._queue_id
        self._service.callers.confine(mail.envelope, self._seat.caller)
        if mail.is_deferred:
            self._finish(_BUSY)
        elif mail.is_too_large and mail.is_report:
            self._finish(wire.refusal(forwards.refusal(self._interface, too_large(self._service))))
        elif mail.is_too_large or (mail.is_skipped and not mail.is_report):
            self._answer(mail, negotiation, None)
        else:
            mail.body.insert(0, mail.head(negotiation))
            if mail.is_report or mail.size + 4 * len(mail.headers) > INLINE_BYTES or not self._seat.is_trusted:
                return mail.body
            self._answer(mail, negotiation, self._service.scan_now(b"".join(mail.body), mail.envelope))
        return None

    async def _end_later(self, mail: Mail, negotiation: Negotiation, chunks: list[bytes], later: list[Packet]) -> None:
        try:
            raw = await assemble(chunks)
            reply = _BUSY if mail.is_deferred else await self._take_report(mail, raw) if mail.is_report else None
            verdict = None if reply or mail.is_skipped else await self._service.scan(raw, mail.envelope)
            self._is_scanning = False
            if not self._transport.is_closing():
                if reply:
                    self._finish(reply)
                else:
                    self._answer(mail, negotiation, verdict)
                self._transport.resume_reading()
                self._handle(later)
        except BadInput as error:
            self._hang_up(error)
        except Exception:
            self._transport.abort()
            raise

    async def _take_report(self, mail: Mail, raw: bytes) -> bytes | None:
        """Return the answer, or None if the message is still to go to its other recipients."""
        try:
            await forwards.take_report(self._service, raw, mail.reports.values(), mail.envelope.login)
        except Exception as error:
            return wire.refusal(forwards.refusal(self._interface, error))
        return None if mail.recipients else wire.DISCARD

    def _answer(self, mail: Mail, negotiation: Negotiation, verdict: Verdict | None) -> None:
        if verdict and verdict.action == "reject":
            metrics.actions.add("reject")
            return self._finish(wire.refusal(REJECTED.rstrip()))
        policy = self._service.settings.policy
        if not policy.shadow and mail.has_too_many_forgeries:
            metrics.refusals.add("too_large")
            return self._finish(_TOO_MANY_FORGERIES)
        if mail.sent_head:
            self._service.sent.notice(mail.sent_head, mail.envelope)
        verdict = verdict or self._service.unscanned(mail.envelope, "skipped" if mail.is_skipped else "too_large")
        marks = marks_for(verdict, policy)
        # A user's outgoing mail carries no verdict: other sites' filters and readers have no use for ours.
        edits = mail.edits(negotiation, marks._replace(add=[]) if mail.is_skipped else marks)
        if mail.reports and negotiation.can_drop_recipients:
            edits += b"".join(wire.packet(b"-", address + b"\0") for address in mail.reports)
        if verdict.action == "quarantine" and negotiation.can_quarantine:
            metrics.actions.add("quarantine")
            edits += _HOLD
        return self._finish(edits + wire.CONTINUE)

    def _finish(self, reply: bytes) -> None:
        self._reply(reply)
        self._forget_mail()

    def _reply(self, packets: bytes) -> None:
        self._has_replied = True
        self._transport.write(packets)

    def _forget_mail(self) -> None:
        self._mail, self._login, self._queue_id = None, "", ""
