"""SpamAssassin's spamc protocol, over TCP and the Unix socket: one request for each connection."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from functools import partial
from urllib.parse import parse_qsl

import msgspec

from spamd.errors import NotAllowed, SpamdError, TooLarge
from spamd.filter.permissions import has_token, spamc_teacher_for, teacher_for
from spamd.filter.service import INLINE_BYTES, Filter, assemble
from spamd.filter.verdict import Envelope
from spamd.protocols.connection import Connection, peer_uid, spawn, too_large
from spamd.protocols.connection_limits import ConnectionLimiter
from spamd.protocols.http.api.call import Call
from spamd.protocols.http.api.operations import OPERATIONS
from spamd.protocols.spamc import wire
from spamd.protocols.spamc.wire import ProtocolError, Request

_LARGEST_RETURNED = 256 << 20  # As much as spamc can send. Oversize mail must be held whole to be given back.


def listener(service: Filter, limiter: ConnectionLimiter, interface: str) -> Callable[[], asyncio.Protocol]:
    return partial(_SpamcConnection, service, limiter, interface)


class _SpamcConnection(Connection):
    _request: Request | None = None
    _head = b""
    _received = 0
    _is_complete = False  # Nothing more is read once this is set.

    @property
    def _caller(self) -> int | str:
        uid = peer_uid(self.transport)
        return self.transport.get_extra_info("peername")[0] if uid is None else uid

    @property
    def busy(self) -> bool:
        # A client that has only just connected is about to send.
        return not self.has_failed and (bool(self._head) or time.monotonic() - self.active_at < 1)

    @property
    def owes_reply(self) -> bool:
        return not self._is_complete

    def refusal(self, error: SpamdError) -> bytes:
        return wire.error_line(error)

    def data_received(self, data: bytes) -> None:
        if self._is_complete or self.has_failed:
            return
        try:
            request = self._request
            if not request:
                self._head += data
                request = self._request = wire.parse_head(self._head)
                if not request:
                    return
                data = self._head[request.body_start :]
                if request.verb not in wire.VERBS:
                    self._finish(wire.PONG if request.verb == b"PING" else b"")
                    return
            self._take(request, data)
        except SpamdError as error:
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

    def _take(self, request: Request, data: bytes) -> None:
        self.active_at = time.monotonic()
        if request.length is not None and (excess := self._received + len(data) - request.length) > 0:
            if data[-excess:].strip():
                raise ProtocolError("The message is longer than its Content-length")
            data = data[:-excess]
        self._received += len(data)
        size, limit = request.length or self._received, self.service.settings.max_message_bytes
        if size > limit and request.verb in (b"TELL", b"CALL"):
            raise too_large(self.service)
        if size > limit and request.verb not in wire.RETURNS_MESSAGE:
            self.chunks.clear()  # It passes unscanned, so only its end matters.
            self.limiter.release(self)
        elif size > max(limit, _LARGEST_RETURNED):
            raise TooLarge(f"The message is larger than {_LARGEST_RETURNED} bytes.")
        else:
            self.reserve(len(data))
            self.chunks.append(data)
        if self._received == request.length:
            self._start(request)

    def _start(self, request: Request) -> None:
        self._is_complete = True
        spawn(self._answer(request))

    async def _answer(self, request: Request) -> None:
        try:
            raw, limit = await assemble(self.chunks), self.service.settings.max_message_bytes
            is_oversize = self._received > limit
            if b"compress" in request.headers and (raw or not is_oversize):
                most = max(limit, _LARGEST_RETURNED) if request.verb in wire.RETURNS_MESSAGE else limit
                raw = await self._inflate(request, raw, most)
                is_oversize = len(raw) > limit
                if len(raw) > most and request.verb in (*wire.RETURNS_MESSAGE, b"TELL", b"CALL"):
                    raise too_large(self.service)
            if request.verb == b"TELL":
                await self._tell(request, raw)
            elif request.verb == b"CALL":
                await self._call(request, raw)
            else:
                await self._scan(request, raw, is_oversize)
        except Exception as error:
            self.fail(error)
            self.transport.close()

    async def _inflate(self, request: Request, body: bytes, most: int) -> bytes:
        if len(raw := wire.inflate(request, body, min(most, INLINE_BYTES))) > INLINE_BYTES:
            self.reserve(min(most, len(body) * 1032))  # The most that zlib can inflate by.
            return await asyncio.to_thread(wire.inflate, request, body, most)
        return raw

    async def _scan(self, request: Request, raw: bytes, is_oversize: bool) -> None:
        service, verb, explanation = self.service, request.verb, None
        envelope: Envelope = wire.envelope_of(self.interface, request, raw)
        if envelope.user and service.judge.names.means_no_user(envelope.user):
            envelope.user = None
        if is_oversize:
            verdict = service.unscanned(envelope, "too_large")
        elif verb.startswith(b"REPORT"):
            verdict, explanation = await service.scan_and_explain(raw, envelope)
        else:
            verdict = await service.scan(raw, envelope)
        self._finish(*wire.scan_reply(request, raw, verdict, explanation, service.settings.policy))

    async def _tell(self, request: Request, raw: bytes) -> None:
        to_set, to_remove = (
            {target.strip() for target in request.headers.get(name, b"").lower().split(b",")} & {b"local", b"remote"}
            for name in (b"set", b"remove")
        )
        label = request.headers.get(b"message-class", b"").lower()
        if to_set & to_remove or not to_set | to_remove:
            raise ProtocolError("TELL needs Set or Remove, and cannot do both to one target")
        if b"local" in to_set and label not in (b"ham", b"spam"):
            raise ProtocolError("Message-class must be ham or spam")
        teacher, done = spamc_teacher_for(self.service, self._caller, request.text(b"user")), b""
        # There is no outside service to tell, so "remote" is done whenever "local" is.
        if b"local" in to_set:
            receipt = await self.service.learn(raw, "spam" if label == b"spam" else "ham", teacher, self.interface)
            is_done = receipt.outcome != "duplicate" or b"remote" in to_set | to_remove
        else:
            is_done = b"local" in to_remove and await self.service.forget([raw], teacher) == ["forgotten"]
        for name, targets in (b"DidSet", to_set), (b"DidRemove", to_remove):
            if targets and is_done:
                done += b"%b: %b\r\n" % (name, b",".join(sorted(targets)))
        self._finish(wire.OK + done + b"\r\n")

    async def _call(self, request: Request, raw: bytes) -> None:
        """Our own verb: `Operation: NAME?QUERY` does what /v1/NAME does over HTTP. The reply runs until the close."""
        name, _, query = (request.text(b"operation") or "").partition("?")
        if peer_uid(self.transport) is None:
            raise NotAllowed("CALL works only on the Unix socket.")
        if not (operation := OPERATIONS.get(name)):
            raise ProtocolError("Unknown operation. Is the daemon older than this command? Restart it")
        if operation.for_administrator and not has_token(self.service, request.text(b"token") or ""):
            raise NotAllowed(
                "This needs state_dir/token. Run it as root or the daemon's account; if the file is gone, restart."
            )
        teacher = partial(teacher_for, self.service, self._caller)
        parameters = dict(parse_qsl(query, keep_blank_values=True))
        result = await operation.perform(Call(self.service, self.interface, "cli", parameters, raw, teacher))
        if isinstance(result, AsyncGenerator):
            await self.stream(wire.OK + b"\r\n", result, bytes)
            self._finish()
        else:
            self._finish(wire.OK + b"\r\n", msgspec.json.encode(result))

    def _finish(self, *reply: bytes | memoryview) -> None:
        self._is_complete = True
        if not self.transport.is_closing():
            self.transport.writelines(reply)
            self.transport.close()
