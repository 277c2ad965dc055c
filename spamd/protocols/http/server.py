"""The HTTP port: the API under /v1/, /metrics, /healthz and the console's files."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from functools import partial

from spamd.errors import SpamdError
from spamd.filter.service import Filter, assemble
from spamd.protocols.api.dispatch import Dispatch
from spamd.protocols.connection import Connection, too_large
from spamd.protocols.connection_limits import ConnectionLimiter
from spamd.protocols.http import wire
from spamd.protocols.http.console import console_file
from spamd.protocols.http.wire import JSON, HttpError, Request
from spamd.telemetry import health
from spamd.telemetry.exposition import CONTENT_TYPE, exposition


def listener(service: Filter, limiter: ConnectionLimiter, interface: str) -> Callable[[], asyncio.Protocol]:
    return partial(_HttpConnection, service, limiter, interface)


class _HttpConnection(Connection):
    _request: Request | None = None  # Being received or answered.
    _operation: Dispatch | None = None
    _next_error: SpamdError | None = None  # In what came behind the request being answered.
    _received = 0
    _is_answering = False
    _has_ended = False

    def __init__(self, service: Filter, limiter: ConnectionLimiter, interface: str) -> None:
        super().__init__(service, limiter, interface)
        self._parser = wire.Parser()

    @property
    def busy(self) -> bool:
        return not self.has_failed and bool(self._request or self.transport.get_write_buffer_size())

    @property
    def owes_reply(self) -> bool:
        return bool(self._request) and not self._is_answering

    def refusal(self, error: SpamdError) -> bytes:
        return wire.refusal(error)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._parser.close()

    def eof_received(self) -> bool:
        self._has_ended = True
        return self._is_answering and not self.has_failed

    def data_received(self, data: bytes) -> None:
        if self.has_failed or self._next_error:
            return
        self.seat.note_progress(len(data))
        try:
            self.reserve(len(data))
            self._parser.feed(data)
            if self._is_answering:
                self.transport.pause_reading()  # Pipelined requests wait their turn in the kernel.
            else:
                self._advance()
        except SpamdError as error:
            self._parser.events.clear()
            if self._is_answering:  # The client would take a refusal for the reply to work that goes ahead.
                self._next_error = error
            else:
                self.fail(error)

    def _advance(self) -> None:
        events = self._parser.events
        while events and not self._is_answering:
            event = events.popleft()
            if isinstance(event, bytes):
                self._received += len(event)
                if self._received > self.service.settings.max_message_bytes:
                    raise too_large(self.service)
                if self._operation:
                    self.reserve(0)  # Chunked encoding can cut what was read into many pieces.
                    self.chunks.append(event)
            elif isinstance(event, Request):
                self._begin(event)
            elif self._request:
                self._is_answering = True
                self.seat.work_on(partial(self._answer, self._request), at_once=bool(self._operation))

    def _begin(self, request: Request) -> None:
        """Refuse what can be refused before the body is sent."""
        self._request, self._operation, self._received = request, None, 0
        methods = ["GET", "HEAD"]
        if request.path.startswith("/v1/"):
            scheme, _, token = request.headers.get(b"authorization", b"").decode("latin-1").partition(" ")
            target = f"{request.path[4:]}?{request.query}"
            self._operation = Dispatch(self.service, target, token if scheme.lower() == "bearer" else "")
            methods = [self._operation.operation.method]
        if request.method not in methods:
            raise HttpError(405, f"Use {methods[0]} here.", {"Allow": ", ".join(methods)})
        if request.headers.get(b"content-encoding", b"identity").lower() != b"identity":
            raise HttpError(415, "Send the message as it is, with no Content-Encoding.")
        if int(request.headers.get(b"content-length", 0)) > self.service.settings.max_message_bytes:
            raise too_large(self.service)
        if b"expect" in request.headers:
            self.transport.write(wire.CONTINUE)

    async def _answer(self, request: Request) -> None:
        try:
            if self._operation:
                await self._operate(request, self._operation)
            else:
                await self._reply(request, *await self._page(request.path))
            self._request, self._is_answering = None, False
            if self._next_error:
                return self.fail(self._next_error)
            if not self._parser.events:
                self.seat.hold(self.transport.get_write_buffer_size())
            if request.keep_alive and not self.transport.is_closing():
                self.transport.resume_reading()
                self._advance()
            if not request.keep_alive or (self._has_ended and not self._is_answering):
                self.transport.close()
        except Exception as error:
            self.fail(error)

    async def _operate(self, request: Request, operation: Dispatch) -> None:
        result = await operation.run(await assemble(self.chunks))
        if isinstance(result, AsyncGenerator):
            headers = JSON | {"Content-Type": "application/octet-stream"}
            await self.stream(wire.head(200, headers, None, keep_alive=request.keep_alive), result, wire.chunk)
            await self.send(wire.chunk(b""))
        else:
            await self._reply(request, 200, JSON, result)

    async def _page(self, path: str) -> tuple[int, Mapping[str, str], bytes]:
        if path == "/metrics":
            await self.service.recent.settle(0.5)  # The recorder counts the corrections.
            return 200, {"Content-Type": CONTENT_TYPE}, exposition()
        if path == "/healthz":
            if health.is_turning_mail_away():
                return 503, JSON, b'{"status":"turning mail away"}'
            if self.service.is_healthy:
                return 200, JSON, b'{"status":"ok"}'
            return 503, JSON, b'{"status":"catching up"}'
        if page := console_file(path):
            return 200, page.headers, page.body
        return 404, JSON, b'{"error":"There is nothing at this path."}'

    async def _reply(self, request: Request, status: int, headers: Mapping[str, str], body: bytes) -> None:
        head = wire.head(status, headers, len(body), keep_alive=request.keep_alive)
        await self.send(head if request.method == "HEAD" else head + body)
