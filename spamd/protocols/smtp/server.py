"""The SMTP and LMTP filters' side of the talk with a client. aiosmtpd reads the commands, and DATA is read in bulk."""

import asyncio
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import cast

from spamd.filter.service import Filter, assemble
from spamd.filter.verdict import Envelope
from spamd.protocols.connection_limits import PIECE_BYTES, ConnectionLimiter, Seat
from spamd.protocols.smtp import wire
from spamd.protocols.smtp.command_loop import LeanSMTP, silence_aiosmtpd
from spamd.protocols.smtp.delivery import Delivery
from spamd.protocols.smtp.relay import HOST_NAME, Relay
from spamd.telemetry import metrics
from spamd.telemetry.log import log, log_fault

_REPLIES_PER_TURN = 50
_MOST_UNSENT_BYTES = 65536
_VERBS = ("MAIL", "RCPT", "DATA", "RSET", "NOOP", "QUIT", "VRFY", "XFORWARD", "XSCAN")
_EXTENSIONS = ("PIPELINING", "8BITMIME", "SMTPUTF8", "ENHANCEDSTATUSCODES")
_PIPELINED_RECIPIENTS = re.compile(rb"(?:RCPT [^\n]{0,1000}+\n){1,100}", re.I)
_OK = b"250 2.0.0 Ok\r\n"
_CLOSING = b"421 4.3.2 The spam filter is busy, stopping or tired of waiting, try again later\r\n"
_UNLISTED = b"421 4.7.0 The spam filter takes mail only from the networks in its mail_servers.networks\r\n"
_OUR_FAULT = b"451 4.3.0 The spam filter failed, try again later\r\n"
_NO_SENDER = b"503 5.5.1 Send MAIL first\r\n"


def listener(service: Filter, limiter: ConnectionLimiter, interface: str) -> Callable[[], asyncio.Protocol]:
    silence_aiosmtpd()
    return partial(_Connection, service, limiter, interface, Relay())


@lru_cache(maxsize=8)
def _extensions(size: int, may_forward: bool, has_dsn: bool) -> bytes:
    optional = ["DSN"] * has_dsn + [" ".join(["XFORWARD", *wire.FORWARDED_ATTRIBUTES])] * may_forward
    lines = [f"250-{line}\r\n" for line in (HOST_NAME, *_EXTENSIONS, *optional)]
    return "".join([*lines, f"250 SIZE {size}\r\n"]).encode()


class _Connection(LeanSMTP):
    _client: asyncio.Transport
    _seat: Seat
    _delivery: Delivery | None = None
    _data: wire.DataParser | None = None
    _refusal: bytes | None = None  # Of the message being read, to be said once it ends.
    _unsaid = b""
    _is_greeted = False
    _replies = 0

    def __init__(self, service: Filter, limiter: ConnectionLimiter, interface: str, relay: Relay) -> None:
        self._service, self._limiter, self._interface, self._relay = service, limiter, interface, relay
        self._forwarded: dict[str, str] = {}
        if interface == "lmtp":
            super().__init__((*_VERBS, "LHLO"), HOST_NAME, "LMTP spamd")
        else:
            super().__init__((*_VERBS, "EHLO", "HELO"), HOST_NAME, "ESMTP spamd")

    @property
    def busy(self) -> bool:
        return self._delivery is not None

    def dismiss(self, reply: bytes = _CLOSING) -> None:
        if not self._client.is_closing():
            self._client.write(reply)
            self._client.close()
        if self._handler_coroutine:
            self._handler_coroutine.cancel()

    def give_way(self) -> None:
        if self._data:
            self._refusal = self._refusal or wire.BUSY
            self._data.chunks.clear()
            self._seat.hold(0)
        else:
            self.dismiss()
            self._seat.see_off()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._client = cast(asyncio.Transport, transport)
        super().connection_made(transport)
        self._seat = Seat(self._limiter, self, self._client)
        if not self._seat.is_admitted:
            self.dismiss()
        elif not self._service.callers.may_send_mail(self._seat.caller):
            metrics.refusals.add("not_allowed")
            cause = f"{self._seat.caller.address} is not in mail_servers.networks."
            log("refused", interface=self._interface, cause=cause)
            self.dismiss(_UNLISTED)

    def connection_lost(self, error: Exception | None) -> None:
        self._end_delivery()
        self._seat.leave()
        self._data = None
        super().connection_lost(error)

    def data_received(self, data: bytes) -> None:
        seat, parser = self._seat, self._data
        if not (parser and self._refusal):  # A refused message must come to an end.
            seat.note_progress(len(data))
            if not seat.hold(seat.held + len(data) + PIECE_BYTES):
                self.give_way()
        if not parser:
            return super().data_received(data)
        rest = parser.feed(data)
        if not self._refusal and parser.size > self._service.settings.max_message_bytes:
            self._refusal = self._too_large()
        if self._refusal:
            self.give_way()
        if rest is not None:
            self._data = None
            if not self._data_ended.done():
                self._data_ended.set_result(None)
            super().data_received(rest)
        return None

    async def push(self, status: str | bytes) -> None:
        """aiosmtpd's own replies. Its 500s may quote what the client sent."""
        reply = status.encode() if isinstance(status, str) else status
        if reply.startswith(b"500"):
            metrics.refusals.add("malformed")
            reply = b"500 5.5.2 The command is unknown, malformed or too long"
        await self._say(reply + b"\r\n")

    async def handle_exception(self, error: Exception) -> str:
        self._end_delivery()
        return self._fault(error).decode().rstrip()

    async def smtp_HELO(self, hostname: str) -> None:
        await self._greet(hostname, f"250 {HOST_NAME}\r\n".encode())

    async def smtp_EHLO(self, hostname: str) -> None:
        """A client that is offered DSN leaves the notices to us, so only the next hop can make that offer."""
        settings = self._service.settings
        self._seat.stop_clock()
        has_dsn = "DSN" in await self._relay.extensions(settings)
        await self._greet(hostname, _extensions(settings.max_message_bytes, self._seat.is_trusted, has_dsn))

    smtp_LHLO = smtp_EHLO

    async def smtp_RSET(self, arg: str) -> None:
        self._end_delivery()
        await self._say(_OK)

    async def smtp_VRFY(self, arg: str) -> None:
        await self._say(b"252 2.0.0 Send some mail and see\r\n")

    async def smtp_XSCAN(self, arg: str | None) -> None:
        """Scan one line of text and relay nothing, so that `spamd doctor` can try this listener."""
        body = (arg or "").encode(errors="surrogateescape")
        envelope = self._service.callers.confine(Envelope(self._interface), self._seat.caller)
        async with self._seat.turn(at_once=False):
            verdict = self._service.scan_now(b"Subject: XSCAN\r\n\r\n" + body, envelope)
        await self._say(f"250 2.0.0 {verdict.rule}\r\n".encode())

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if not self._seat.is_trusted:
            metrics.refusals.add("not_allowed")
            await self._say(b"550 5.7.0 XFORWARD is only for the mail servers in mail_servers\r\n")
        elif self._delivery:
            await self._say(b"503 5.5.1 Send XFORWARD before MAIL\r\n")
        elif attributes := wire.parse_xforward(arg):
            self._forwarded |= attributes
            await self._say(_OK)
        else:
            await self._say(b"501 5.5.4 Syntax: XFORWARD attribute=value ...\r\n")

    async def smtp_MAIL(self, arg: str | None) -> None:
        if self._delivery or not self._is_greeted:
            return await self._say(b"503 5.5.1 Send MAIL once, after the greeting\r\n")
        if not (sender := wire.parse_path("MAIL FROM", arg)):
            metrics.refusals.add("malformed")
            return await self._say(b"501 5.5.4 Syntax: MAIL FROM:<address>\r\n")
        if sender.declared_size > self._service.settings.max_message_bytes:
            return await self._say(self._too_large())
        caller = self._seat.caller
        client = wire.forwarded_value(self._forwarded, "ADDR").lower().removeprefix("ipv6:")
        client = client or ("" if caller.is_local else caller.address)
        queue_id = wire.forwarded_value(self._forwarded, "IDENT")
        envelope = Envelope(self._interface, None, sender.address, (), client, queue_id)
        delivery = self._delivery = Delivery(self._service, self._relay, envelope, caller)
        self._seat.stop_clock()
        replies = await delivery.begin(sender, await self._pipelined_recipients(), self._forwarded)
        if not delivery.is_open:
            self._end_delivery()
        return await self._answer_envelope(replies)

    async def smtp_RCPT(self, arg: str | None) -> None:
        if not (delivery := self._delivery):
            return await self._say(_NO_SENDER)
        self._seat.stop_clock()
        recipients = [wire.parse_path("RCPT TO", arg), *await self._pipelined_recipients()]
        return await self._answer_envelope(await delivery.add(recipients))

    async def smtp_DATA(self, arg: str) -> None:
        if not (delivery := self._delivery):
            return await self._say(_NO_SENDER)
        if refusal := delivery.refusal_of_data:
            return await self._say(refusal)
        await self._say(b"354 End data with <CR><LF>.<CR><LF>\r\n")
        chunks = await self._read_data()
        count = len(delivery.recipients)
        try:
            async with self._seat.turn(at_once=self._seat.is_trusted):
                replies = [self._refusal] * count if self._refusal else await delivery.finish(await assemble(chunks))
        except Exception as error:
            replies = [self._fault(error)] * count
        self._end_delivery()
        return await self._say(b"".join(replies) if self._interface == "lmtp" else replies[0])

    async def _pipelined_recipients(self) -> list[wire.Path | None]:
        """Take the RCPT commands that have already arrived, so that they can share one trip to the next hop."""
        if not (found := _PIPELINED_RECIPIENTS.match(self.unread)):
            return []
        lines = (await self._reader.readexactly(found.end())).decode(errors="surrogateescape").split("\n")
        return [wire.parse_path("RCPT TO", line[5:].strip()) for line in lines[:-1]]

    async def _read_data(self) -> list[bytes]:
        early = await self._reader.readexactly(len(self.unread))
        parser = self._data = wire.DataParser()
        self._refusal, self._data_ended = None, self.loop.create_future()
        if early:
            self._seat.hold(max(0, self._seat.held - len(early)))
            self.data_received(early)
        await self._data_ended
        return parser.chunks

    async def _greet(self, hostname: str, reply: bytes) -> None:
        if not hostname:
            return await self._say(b"501 5.5.4 Give a host name\r\n")
        self._end_delivery()
        self._is_greeted = True
        return await self._say(reply)

    async def _answer_envelope(self, replies: list[bytes]) -> None:
        """If DATA has been sent too, its reply follows at once, and one write does for all (RFC 2920, 3.2)."""
        self._unsaid = b"".join(replies)
        if not self.unread.startswith(b"DATA\r\n"):
            await self._say(b"")

    async def _say(self, reply: bytes) -> None:
        if self._client.is_closing():
            raise asyncio.CancelledError
        self._client.write(self._unsaid + reply)
        self._unsaid = b""
        self._seat.start_clock()
        self._replies += 1
        if not self._delivery:
            self._seat.hold(min(self._seat.held, len(self.unread)))
        if self._client.get_write_buffer_size() > _MOST_UNSENT_BYTES:
            await self._writer.drain()
        elif not self._replies % _REPLIES_PER_TURN:
            async with self._seat.turn(at_once=self._seat.is_trusted):
                await asyncio.sleep(0)  # Commands that were sent in one go must not hold up other clients.

    def _end_delivery(self) -> None:
        if self._delivery:
            self._delivery.close()
        self._delivery, self._forwarded = None, {}

    def _too_large(self) -> bytes:
        metrics.refusals.add("too_large")
        return b"552 5.3.4 The message is larger than %d bytes\r\n" % self._service.settings.max_message_bytes

    @staticmethod
    def _fault(error: Exception) -> bytes:
        metrics.errors.add("internal")
        log_fault("fault", error)
        return _OUR_FAULT
