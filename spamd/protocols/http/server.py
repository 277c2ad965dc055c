"""The HTTP port, on aiohttp: the API under /v1/, /metrics, /healthz and the console's files."""

import asyncio
import math
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath
from typing import cast

import msgspec
from aiohttp import web
from aiohttp.http_exceptions import LineTooLong

from spamd.errors import BadInput, SpamdError, TooLarge
from spamd.filter.service import assemble
from spamd.protocols.api.dispatch import Dispatch
from spamd.protocols.connections import ConnectionLimiter, RequestConnection, too_large
from spamd.telemetry import metrics
from spamd.telemetry.exposition import CONTENT_TYPE, exposition

_LONGEST_HEAD = 65536
_HEAD_TOO_LONG = f"The request's headers are longer than {_LONGEST_HEAD} bytes."
_NOT_HTTP = "The request is not valid HTTP."
_JSON = {"Content-Type": "application/json", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_FILE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_CONTENT_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_CONSOLE_HEADERS = {
    "Content-Security-Policy": "; ".join(_CONTENT_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
# The console's files hold no data, so they need no token. They are read once, so that no request names a file, and an
# upgrade on disk cannot mix a new page with the running API.
_CONSOLE = {
    "/" if file.name == "index.html" else f"/console/{file.name}": (
        _CONSOLE_HEADERS | {"Content-Type": f"{kind}; charset=utf-8"},
        file.read_bytes(),
    )
    for file in (files("spamd.protocols.http") / "console_files").iterdir()
    if (kind := _FILE_TYPES.get(PurePath(file.name).suffix))
}


def listener(limiter: ConnectionLimiter) -> Callable[[], asyncio.Protocol]:
    server = web.Server(lambda request: cast(_HttpConnection, request.protocol).answer(request))
    return partial(_HttpConnection, limiter, server)


class _HttpError(BadInput):
    def __init__(self, status: int, cause: str, header: str = "") -> None:
        super().__init__(cause)
        self.http_status, self.header = status, header


class _HttpConnection(RequestConnection, web.RequestHandler):
    _request: web.BaseRequest | None = None  # Being received or answered.
    _is_answering = _has_pipelined = False

    def __init__(self, limiter: ConnectionLimiter, server: web.Server) -> None:
        super().__init__(limiter)
        web.RequestHandler.__init__(
            self,
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            keepalive_timeout=math.inf,  # The limiter watches for idle clients.
            tcp_keepalive=False,
            max_line_size=_LONGEST_HEAD,
            max_field_size=_LONGEST_HEAD,
        )

    @property
    def is_busy(self) -> bool:
        return not self.has_failed and bool(self._request or self.link.get_write_buffer_size())

    @property
    def owes_reply(self) -> bool:
        return self._request is not None and not self._is_answering

    def refusal(self, error: SpamdError) -> bytes:
        """Not an aiohttp response, which needs a request: a full listener refuses before it has read one."""
        status, body = HTTPStatus(error.http_status), msgspec.json.encode({"error": str(error)})
        lines = [f"HTTP/1.1 {status.value} {status.phrase}", "Connection: close", *map(": ".join, _JSON.items())]
        if isinstance(error, _HttpError) and error.header:
            lines.append(error.header)
        elif status == HTTPStatus.UNAUTHORIZED:
            lines.append("WWW-Authenticate: Bearer")
        return "\r\n".join([*lines, f"Content-Length: {len(body)}\r\n\r\n"]).encode() + body

    def fail(self, error: Exception) -> None:
        super().fail(error)
        self.transport = None  # Or aiohttp would close it before the client has read the refusal.
        self.force_close()
        self.link.resume_reading()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        web.RequestHandler.connection_made(self, transport)
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.leave()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if data and not self.has_failed:
            self._has_pipelined |= self._is_answering
            self.note_progress(len(data))
            try:
                self.reserve(len(data))
            except SpamdError as error:
                if self._is_answering:  # The client would take a refusal for the reply to work that goes ahead.
                    self.close()
                else:
                    self.fail(error)
        super().data_received(data)
        self._refuse_broken_body()

    def _refuse_broken_body(self) -> None:
        """aiohttp queues a malformed chunk as the next request, behind the one that is waiting for that chunk."""
        if self._messages and self._request and not self._request.content.is_eof():
            self.fail(BadInput(_NOT_HTTP))

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client may close its half, and still wait for a reply. aiohttp takes two turns to start on a request."""
        if is_waiting := bool(self.held and not self.has_failed):
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._close_after_reply)
        return is_waiting

    def _close_after_reply(self) -> None:
        self.close()
        if not (self._request and self._request.content.is_eof()):
            self.link.close()

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """For what aiohttp cannot parse. Its own reply and log would quote the client."""
        is_too_long = isinstance(exc, LineTooLong)
        self.fail(TooLarge(_HEAD_TOO_LONG) if is_too_long else BadInput(_NOT_HTTP))
        return web.Response()

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if self.has_failed or self.link.is_closing():
            return web.Response()  # It goes nowhere.
        self._request, self.task = request, request.task
        try:
            dispatch = self._check(request)
            await self._receive(request, keep=bool(dispatch))
            self._is_answering = True
            return await self.serve(partial(self._reply, request, dispatch), at_once=bool(dispatch))
        except Exception as error:
            self.fail(error)
            return web.Response()
        finally:
            self._request, self._is_answering, self.task = None, False, None
            if not self._has_pipelined:  # Otherwise aiohttp may still hold any of what was sent.
                self.hold(0)

    def _check(self, request: web.BaseRequest) -> Dispatch | None:
        """Refuse what can be refused before the body is sent."""
        headers, target, dispatch, methods = request.headers, request.raw_path, None, ["GET", "HEAD"]
        if self.held > _LONGEST_HEAD and sum(map(len, map(b"".join, request.raw_headers))) > _LONGEST_HEAD:
            raise TooLarge(_HEAD_TOO_LONG)
        if target.startswith("/v1/"):
            scheme, _, token = headers.get("Authorization", "").partition(" ")
            target = target[4:].encode(errors="surrogateescape").decode(errors="replace")
            dispatch = Dispatch(self.service, target, token if scheme.lower() == "bearer" else "")
            methods = [dispatch.operation.method]
        if request.method not in methods:
            raise _HttpError(405, f"Use {methods[0]} here.", f"Allow: {', '.join(methods)}")
        if headers.get("Content-Encoding", "identity").lower() != "identity":
            raise _HttpError(415, "Send the message as it is, with no Content-Encoding.")
        if (request.content_length or 0) > self.service.settings.max_message_bytes:
            raise too_large(self.service)
        if "Expect" in headers:
            self.link.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return dispatch

    async def _receive(self, request: web.BaseRequest, *, keep: bool) -> None:
        size = 0
        self._refuse_broken_body()
        while not request.content.at_eof():
            size += len(piece := await request.content.readany())
            if size > self.service.settings.max_message_bytes:
                raise too_large(self.service)
            if keep:
                self.chunks.append(piece)

    async def _reply(self, request: web.BaseRequest, dispatch: Dispatch | None) -> web.StreamResponse:
        if not dispatch:
            status, headers, body = await self._page(request.path)
        elif isinstance(result := await dispatch.run(await assemble(self.chunks)), bytes):
            status, headers, body = 200, _JSON, result
        else:
            download = web.StreamResponse(headers=_JSON | {"Content-Type": "application/octet-stream"})
            await self.stream(result, partial(_write, request, download))
            return download
        response = web.Response(status=status, headers=headers, body=body)
        await response.prepare(request)
        await self.send(body, lambda _: response.write_eof())
        return response

    async def _page(self, path: str) -> tuple[int, Mapping[str, str], bytes]:
        if path == "/metrics":
            await self.service.recent.settle(0.5)  # The recorder counts the corrections.
            return 200, {"Content-Type": CONTENT_TYPE}, exposition()
        if path == "/healthz":
            if metrics.is_turning_mail_away():
                return 503, _JSON, b'{"status":"turning mail away"}'
            if self.service.is_healthy:
                return 200, _JSON, b'{"status":"ok"}'
            return 503, _JSON, b'{"status":"catching up"}'
        if path in _CONSOLE:
            return 200, *_CONSOLE[path]
        return 404, _JSON, b'{"error":"There is nothing at this path."}'


async def _write(request: web.BaseRequest, response: web.StreamResponse, piece: bytes) -> None:
    await response.prepare(request)
    await response.write(piece)
