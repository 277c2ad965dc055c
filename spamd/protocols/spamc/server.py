"""SpamAssassin's spamc protocol, over TCP and the Unix socket: one request for each connection."""

import asyncio
import time
import zlib
from collections.abc import Callable
from functools import partial

from spamd.errors import NotAllowed, SpamdError, TooLarge
from spamd.filter import administration, delivery
from spamd.filter.access.permissions import spamc_teacher_for
from spamd.filter.explaining.clues import explain
from spamd.filter.service import INLINE_BYTES, assemble
from spamd.filter.teaching import moves
from spamd.protocols.api.dispatch import Dispatch
from spamd.protocols.connections import ConnectionLimiter, RequestConnection, too_large
from spamd.protocols.spamc import wire
from spamd.protocols.spamc.wire import ProtocolError, SpamcRequest
from spamd.store.lesson import Label
from spamd.telemetry.faults import attempt
from spamd.verdict import Envelope

_LARGEST_PASSED = 256 << 20  # As much as spamc can send.


def listener(limiter: ConnectionLimiter) -> Callable[[], asyncio.Protocol]:
    return partial(_SpamcConnection, limiter)


class _SpamcConnection(RequestConnection, asyncio.Protocol):
    _request: SpamcRequest | None = None
    _writable: asyncio.Event | None = None
    _head = _reply_head = b""
    _received = 0
    _is_complete = False  # Nothing more is read once this is set.

    @property
    def is_busy(self) -> bool:
        # A client that has only just connected is about to send.
        return not self.has_failed and (bool(self._head) or time.monotonic() - self.kept_up_until < 1)

    @property
    def owes_reply(self) -> bool:
        return not self._is_complete

    def refusal(self, error: SpamdError) -> bytes:
        return wire.error_line(error)

    def connection_lost(self, exc: Exception | None) -> None:
        self.leave()
        self.resume_writing()

    def resume_writing(self) -> None:
        if self._writable:
            self._writable.set()

    def data_received(self, data: bytes) -> None:
        if self._is_complete or self.has_failed:
            return
        self.note_progress(len(data))
        try:
            self.reserve(len(data))
            request = self._request
            if not request:
                self._head += data
                request = self._request = wire.parse_head(self._head)
                if not request:
                    return
                self._head, data = self._head[: request.body_start], self._head[request.body_start :]
                if request.verb not in wire.VERBS:
                    self._finish(wire.PONG if request.verb == b"PING" else b"")
                    return
            self._take(request, data)
        except Exception as error:
            self.fail(error)

    def eof_received(self) -> bool:
        if self.has_failed or not self._head:
            return False
        if not self._is_complete:
            if self._request and self._request.length is None:
                self._start(self._request)
            else:
                self.fail(ProtocolError("The request ended before its headers or its Content-length did"))
                return False
        return True  # spamc and Exim close their half, then wait for the reply.

    def _take(self, request: SpamcRequest, data: bytes) -> None:
        if request.length is not None and (excess := self._received + len(data) - request.length) > 0:
            if data[-excess:].strip():
                raise ProtocolError("The message is longer than its Content-length")
            data = data[:-excess]
        self._received += len(data)
        size, limit = request.length or self._received, self.service.settings.max_message_bytes
        if size > limit:
            self._check_oversize(request, size)
        if size > limit and request.verb not in wire.RETURNS_MESSAGE:
            self.chunks.clear()  # It passes unscanned, so only its end matters.
            self.hold(len(self._head))
        else:
            self.chunks.append(data)
        if self._received == request.length:
            self._start(request)

    def _check_oversize(self, request: SpamcRequest, size: int) -> None:
        """Mail over max_message_bytes passes unscanned, but only up to a point."""
        if request.verb not in wire.SCANS:
            raise too_large(self.service)
        if size > _LARGEST_PASSED:
            raise TooLarge(f"The message is larger than max_message_bytes, and than {_LARGEST_PASSED} bytes.")
        if request.verb in wire.RETURNS_MESSAGE:  # It must be held whole to be given back.
            self._check_fits(size)

    def _check_fits(self, size: int) -> None:
        if size > (most := self.service.settings.limits.buffered_bytes):
            raise TooLarge(f"The message is larger than limits.buffered_bytes ({most}).")

    def _start(self, request: SpamcRequest) -> None:
        self._is_complete = True
        is_small = self._received <= min(INLINE_BYTES, self.service.settings.max_message_bytes)
        is_plain = request.verb in wire.UNEXPLAINED_SCANS and b"compress" not in request.headers and not request.mailbox
        is_trusted = self.is_trusted
        if is_small and is_plain and is_trusted:  # It waits for nothing, so it runs to its end without a task.
            next(self._scan(request, b"".join(self.chunks), False).__await__(), None)
        else:
            self.task = asyncio.create_task(self.serve(partial(self._answer, request), at_once=is_trusted))

    async def _answer(self, request: SpamcRequest) -> None:
        try:
            raw, size = await assemble(self.chunks), self._received
            if b"compress" in request.headers and len(raw) == size:
                raw, size = await self._inflate(request, raw)
            if request.verb == b"TELL":
                await self._tell(request, raw)
            elif request.verb == b"SENT":
                self._sent(request, raw)
            elif request.verb == b"CALL":
                await self._call(request, raw)
            elif request.mailbox and size <= self.service.settings.max_message_bytes:
                envelope = self.service.callers.confine(Envelope(delivery.INTERFACE, request.mailbox), self.caller)
                self._finish(wire.delivery_reply(request, await delivery.deliver(self.service, raw, envelope)))
            else:
                await self._scan(request, raw, size > self.service.settings.max_message_bytes)
        except Exception as error:
            self.fail(error)
            self.link.close()

    async def _inflate(self, request: SpamcRequest, body: bytes) -> tuple[bytes, int]:
        """Return the message if it is needed, and its size. That is measured first, so memory is granted first."""
        limit, size = self.service.settings.max_message_bytes, 0
        for piece in wire.inflated_pieces(request, body):
            size += len(piece)
            if size > limit:
                self._check_oversize(request, size)
                if request.verb not in wire.RETURNS_MESSAGE:
                    return b"", size
            await asyncio.sleep(0)  # Other clients go in between.
        self._check_fits(size)
        self.reserve(size)
        inflate = partial(zlib.decompress, body, bufsize=size)
        return (inflate() if size <= INLINE_BYTES else await asyncio.to_thread(inflate)), size

    def _envelope(self, request: SpamcRequest, raw: bytes) -> Envelope:
        envelope = wire.envelope_of(self.limiter.interface, request, raw)
        if envelope.user and self.service.judge.names.means_no_user(envelope.user):
            envelope.user = None
        return self.service.callers.confine(envelope, self.caller)

    async def _scan(self, request: SpamcRequest, raw: bytes, is_oversize: bool) -> None:
        service, envelope = self.service, self._envelope(request, raw)
        if is_oversize:
            verdict, message = service.unscanned(envelope, "too_large"), None
        else:
            verdict, message = await service.scan(raw, envelope)
        reasons = None
        if message and request.verb not in wire.UNEXPLAINED_SCANS and not envelope.is_guest:
            reasons = attempt(partial(explain, brief=True), service.judge, message, verdict, otherwise=None)
        self._finish(*wire.scan_reply(request, raw, verdict, reasons, service.settings.policy))

    async def _tell(self, request: SpamcRequest, raw: bytes) -> None:
        to_set, to_remove = (
            {target.strip() for target in request.headers.get(name, b"").lower().split(b",")} & {b"local", b"remote"}
            for name in (b"set", b"remove")
        )
        label = request.headers.get(b"message-class", b"").lower()
        if to_set & to_remove or not to_set | to_remove:
            raise ProtocolError("TELL needs Set or Remove, and cannot do both to one target")
        if b"local" in to_set and label not in (b"ham", b"spam"):
            raise ProtocolError("Message-class must be ham or spam")
        caller = self.caller.address or self.caller.key  # Over TCP it is the address that may teach, not the account.
        # Dovecot's hook adds the folder of a move to the name, since spamc has no other way to send it.
        user, _, target = (request.text(b"user") or "").partition("\t")
        teacher, done = spamc_teacher_for(self.service, caller, user or None), b""
        taught: Label = "spam" if label == b"spam" else "ham"
        # There is no outside service to tell, so "remote" is done whenever "local" is.
        if b"local" in to_set and target:
            is_done = await moves.report(self.service, raw, taught, teacher, target) in ("learned", "relabelled")
        elif b"local" in to_set:
            receipt = await self.service.learn(raw, taught, teacher, self.limiter.interface)
            is_done = receipt.outcome != "duplicate" or b"remote" in to_set | to_remove
        else:
            is_done = b"local" in to_remove and await administration.forget(self.service, [raw], teacher) == [
                "forgotten"
            ]
        for name, targets in (b"DidSet", to_set), (b"DidRemove", to_remove):
            if targets and is_done:
                done += b"%b: %b\r\n" % (name, b",".join(sorted(targets)))
        self._finish(wire.OK + done + b"\r\n")

    def _sent(self, request: SpamcRequest, raw: bytes) -> None:
        """Our own verb, by which Exim passes on the envelope and the headers of a logged-in user's message."""
        if not self.service.callers.is_trusted(self.caller):
            raise NotAllowed("Only a mail server in mail_servers may say what a user has sent.")
        envelope = wire.envelope_of(self.limiter.interface, request, raw)
        envelope.login = envelope.user or ""
        self.service.sent.notice(raw, envelope)
        self._finish(wire.OK + b"\r\n")

    async def _call(self, request: SpamcRequest, raw: bytes) -> None:
        """Our own verb: `Operation: NAME?QUERY` does what /v1/NAME does over HTTP. The reply runs until the close."""
        if self.caller.address:
            raise NotAllowed("CALL works only on the Unix socket.")
        target, token = request.text(b"operation") or "", request.text(b"token") or ""
        result = await Dispatch(self.service, target, token, self.caller).run(raw)
        if isinstance(result, bytes):
            self._finish(wire.OK + b"\r\n", result)
        else:
            self._reply_head = wire.OK + b"\r\n"
            await self.stream(result, self._write)
            self._finish()

    async def _write(self, piece: bytes) -> None:
        head, self._reply_head = self._reply_head, b""
        if not self.link.is_closing():
            self.link.writelines([head, piece])
        if self.link.get_write_buffer_size() > self.link.get_write_buffer_limits()[1]:
            self._writable = asyncio.Event()
            await self._writable.wait()

    def _finish(self, *reply: bytes | memoryview) -> None:
        self._is_complete = True
        if not self.link.is_closing():
            self.start_clock()
            self.link.writelines(reply)
            self.link.close()
