"""The SMTP and LMTP filters' side of the talk with a client, on aiosmtpd."""

import asyncio
import logging
import math
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from aiosmtpd.lmtp import LMTP
from aiosmtpd.smtp import SMTP, Session

from spamd.filter.service import assemble
from spamd.protocols.connections import PIECE_BYTES, Connection, ConnectionLimiter
from spamd.protocols.end_of_message import BUSY
from spamd.protocols.smtp import wire
from spamd.protocols.smtp.delivery import Delivery
from spamd.protocols.smtp.relay import HOST_NAME, Relay
from spamd.telemetry import metrics
from spamd.telemetry.log import log, log_fault
from spamd.verdict import Envelope

_REPLIES_PER_TURN = 50
_CLOSING = b"421 4.3.2 The spam filter is busy, stopping or tired of waiting, try again later\r\n"
_UNLISTED = b"421 4.7.0 The spam filter takes mail only from the networks in its mail_servers.networks\r\n"
_NO_SENDER = b"503 5.5.1 Send MAIL first"


def listener(limiter: ConnectionLimiter) -> Callable[[], asyncio.Protocol]:
    logging.getLogger("mail.log").disabled = True  # aiosmtpd's log quotes the client.
    return partial(_LmtpConnection if limiter.interface == "lmtp" else _SmtpConnection, limiter, Relay())


class _Hooks:
    async def handle_HELO(self, server: "_SmtpConnection", session: Session, _: object, name: str) -> str:
        server.reset()
        session.host_name = name
        return f"250 {HOST_NAME}"

    async def handle_EHLO(
        self, server: "_SmtpConnection", session: Session, _: object, name: str, offered: list[str]
    ) -> list[str]:
        server.reset()
        session.host_name, settings = name, server.service.settings
        lines = [*offered[:-1], "250-PIPELINING", "250-ENHANCEDSTATUSCODES"]  # The last one offered is HELP.
        server.stop_clock()
        # A client that is offered DSN leaves the notices to us, so only the next hop can make that offer.
        if "DSN" in await server.relay.extensions(settings):
            lines.append("250-DSN")
        if server.is_trusted:
            lines.append(" ".join(["250-XFORWARD", *wire.FORWARDED_ATTRIBUTES]))
        return ["\r\n".join([*lines, f"250 SIZE {settings.max_message_bytes}"])]

    async def handle_RSET(self, server: "_SmtpConnection", *_: object) -> str:
        server.reset()
        return "250 2.0.0 Ok"

    async def handle_exception(self, error: Exception) -> str:
        return _fault(error).decode()


class _SmtpConnection(Connection, SMTP):
    """aiosmtpd's own MAIL, RCPT and DATA would bounce mail that the next hop takes.

    They refuse the parameters of DSN, unusual addresses and long lines. So those three are replaced.
    """

    command_size_limit = line_length_limit = wire.LONGEST_COMMAND + len("\r")
    command_size_limits = defaultdict(lambda: sys.maxsize)  # line_length_limit holds for every command.  # noqa: RUF012
    _delivery: Delivery | None = None
    _data: wire.DataParser | None = None
    _refusal = b""  # Of the message being read, to be said once it ends.
    _no_sender = _NO_SENDER
    _replies = 0

    def __init__(self, limiter: ConnectionLimiter, relay: Relay) -> None:
        super().__init__(limiter)
        self.relay = relay
        self._forwarded: dict[str, str] = {}
        SMTP.__init__(
            self,
            _Hooks(),
            hostname=HOST_NAME,
            ident="LMTP spamd" if isinstance(self, LMTP) else "ESMTP spamd",
            enable_SMTPUTF8=True,
            data_size_limit=None,  # Ours can change on a reload.
            timeout=math.inf,  # The limiter watches for idle clients.
            loop=asyncio.get_running_loop(),
        )

    @property
    def is_busy(self) -> bool:
        return self._delivery is not None

    def dismiss(self, reply: bytes = _CLOSING) -> None:
        if not self.link.is_closing():
            self.link.write(reply)
            self.link.close()

    def give_way(self) -> None:
        if self._data:
            self._refusal = self._refusal or BUSY
            self._data.chunks.clear()
            self.hold(0)
        else:
            self.dismiss()
            self.leave()
            self.limiter.linger(self.link)

    def reset(self) -> None:
        if self._delivery:
            self._delivery.close()
        self._delivery, self._data, self._refusal, self._forwarded, self._no_sender = None, None, b"", {}, _NO_SENDER

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if not self.enter(transport):
            self.dismiss()
        elif not self.service.callers.may_send_mail(self.caller):
            metrics.refusals.add("not_allowed")
            cause = f"{self.caller.address} is not in mail_servers.networks."
            log("refused", interface=self.limiter.interface, cause=cause)
            self.dismiss(_UNLISTED)

    def connection_lost(self, error: Exception | None) -> None:
        self.reset()
        self.leave()
        super().connection_lost(error)

    def data_received(self, data: bytes) -> None:
        if not self._refusal:  # A refused message must come to an end.
            self.note_progress(len(data))
            if not self.hold(self.held + len(data) + PIECE_BYTES):
                self.give_way()
        super().data_received(data)

    async def push(self, status: str | bytes) -> None:
        """Every reply passes through here."""
        if self.link.is_closing():
            raise asyncio.CancelledError
        if isinstance(status, str) and status.startswith("500"):  # aiosmtpd's own may quote what the client sent.
            metrics.refusals.add("malformed")
            status = "500 5.5.2 The command is unknown, malformed or too long"
        self.start_clock()
        if not self._delivery and self.link.is_reading():  # Reading pauses while many commands wait.
            self.hold(0)
        await super().push(status.encode() if isinstance(status, str) else status.rstrip(b"\r\n"))
        self._replies += 1
        if not self._replies % _REPLIES_PER_TURN:  # Commands that were sent in one go must not hold up other clients.
            await self.serve(partial(asyncio.sleep, 0), at_once=self.is_trusted)

    async def smtp_VRFY(self, arg: str) -> None:
        """aiosmtpd's own parses the address, and fails on some."""
        await self.push("252 2.0.0 Send some mail and see")

    async def smtp_XSCAN(self, arg: str | None) -> None:
        """Scan one line of text and relay nothing, so that `spamd doctor` can try this listener."""
        raw = b"Subject: XSCAN\r\n\r\n" + (arg or "").encode(errors="surrogateescape")
        envelope = self.service.callers.confine(Envelope(self.limiter.interface), self.caller)
        verdict, _ = await self.serve(partial(self.service.scan, raw, envelope), at_once=False)
        await self.push(f"250 2.0.0 {verdict.rule}")

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if not self.is_trusted:
            metrics.refusals.add("not_allowed")
            await self.push("550 5.7.0 XFORWARD is only for the mail servers in mail_servers")
        elif self._delivery:
            await self.push("503 5.5.1 Send XFORWARD before MAIL")
        elif attributes := wire.parse_xforward(arg):
            self._forwarded |= attributes
            await self.push("250 2.0.0 Ok")
        else:
            await self.push("501 5.5.4 Syntax: XFORWARD attribute=value ...")

    async def smtp_MAIL(self, arg: str | None) -> None:
        if self._delivery or not (self.session and self.session.host_name):
            return await self.push("503 5.5.1 Send MAIL once, after the greeting")
        if not (sender := wire.parse_path("MAIL FROM", arg)):
            metrics.refusals.add("malformed")
            return await self.push("501 5.5.4 Syntax: MAIL FROM:<address>")
        if sender.declared_size > self.service.settings.max_message_bytes:
            return await self.push(self._too_large())
        client = wire.forwarded_value(self._forwarded, "ADDR").lower().removeprefix("ipv6:")
        client = client or ("" if self.caller.is_local else self.caller.address)
        queue_id = wire.forwarded_value(self._forwarded, "IDENT")
        envelope = Envelope(self.limiter.interface, None, sender.address, (), client, queue_id)
        delivery = Delivery(self.service, self.relay, envelope, self.caller)
        self._delivery = delivery
        self.stop_clock()
        if not (reply := await delivery.begin(sender, self._forwarded)).startswith(b"2"):
            self.reset()
            self._no_sender = reply  # A 503 for each pipelined recipient would make a temporary failure look permanent.
        return await self.push(reply)

    async def smtp_RCPT(self, arg: str | None) -> None:
        if not self._delivery:
            return await self.push(self._no_sender)
        if not (recipient := wire.parse_path("RCPT TO", arg)):
            metrics.refusals.add("malformed")
            return await self.push("501 5.5.4 Syntax: RCPT TO:<address>")
        self.stop_clock()
        return await self.push(await self._delivery.add(recipient))

    async def smtp_DATA(self, arg: str) -> None:
        if not (delivery := self._delivery):
            return await self.push(_NO_SENDER)
        if refusal := delivery.refusal_of_data:
            return await self.push(refusal)
        parser = self._data = wire.DataParser()
        await self.push("354 End data with <CR><LF>.<CR><LF>")
        await self._read(parser)
        count = delivery.recipient_count

        async def finish() -> list[bytes]:
            return [self._refusal] * count if self._refusal else await delivery.finish(await assemble(parser.chunks))

        try:
            replies = await self.serve(finish, at_once=self.is_trusted)
        except Exception as error:
            replies = [_fault(error)] * count
        self.reset()
        return await self.push(b"\r\n".join(map(bytes.rstrip, replies if isinstance(self, LMTP) else replies[:1])))

    async def _read(self, parser: wire.DataParser) -> None:
        """Each read takes all that has arrived, so what follows the message can be put back in order."""
        rest = None
        while rest is None:
            if not (data := await self._reader.read(sys.maxsize)):
                raise ConnectionResetError
            rest = parser.feed(data)
            if not self._refusal and parser.size > self.service.settings.max_message_bytes:
                self._refusal = self._too_large()
            if self._refusal:
                self.give_way()
        self._data = None
        super().data_received(rest)

    def _too_large(self) -> bytes:
        metrics.refusals.add("too_large")
        return b"552 5.3.4 The message is larger than %d bytes" % self.service.settings.max_message_bytes


class _LmtpConnection(_SmtpConnection, LMTP):
    pass


def _fault(error: Exception) -> bytes:
    metrics.errors.add("internal")
    log_fault("fault", error)
    return b"451 4.3.0 The spam filter failed, try again later"
