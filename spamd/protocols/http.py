"""The HTTP port: the API under /v1/, /metrics, /healthz and the console's files."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, cast

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from spamd.errors import BadInput, TryLater
from spamd.filter.service import Filter, assemble
from spamd.protocols import api
from spamd.protocols.console import console_file
from spamd.protocols.gate import Gate
from spamd.telemetry import metrics
from spamd.telemetry.exposition import CONTENT_TYPE, exposition

_JSON = {"Content-Type": "application/json", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_BUSY = TryLater("spamd is busy. Try again.")


def listener(service: Filter, gate: Gate, interface: str) -> Callable[[], asyncio.BaseProtocol]:
    server = web.Server(partial(_respond, service, gate))
    return partial(_Connection, gate, server, loop=asyncio.get_running_loop(), access_log=None, tcp_keepalive=False)


class _Connection(web.RequestHandler):
    """aiohttp's connection, made known to the gate."""

    def __init__(self, gate: Gate, server: web.Server, **options: Any) -> None:
        super().__init__(server, **options)
        self.gate, self.active_at, self.busy, self.is_admitted = gate, time.monotonic(), False, False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.is_admitted = self.gate.admit(self)
        if not self.is_admitted:  # It may ask once, to be told why.
            asyncio.get_running_loop().call_later(1, self.dismiss)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.gate.leave(self)
        super().connection_lost(exc)

    def dismiss(self) -> None:
        if self.transport:
            self.transport.abort() if self.busy else self.transport.close()

    def log_exception(self, *args: Any, **kwargs: Any) -> None:
        """aiohttp would log the bytes of a request that it cannot parse."""
        metrics.refusals.add("malformed")


def _json(value: Any, status: int = 200, **headers: str) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, headers=_JSON | headers)


async def _respond(service: Filter, gate: Gate, request: web.BaseRequest) -> web.StreamResponse:
    connection = cast(_Connection, request.protocol)
    connection.busy, connection.active_at = True, time.monotonic()
    try:
        if not connection.is_admitted:
            raise _BUSY
        if request.path.startswith("/v1/"):
            return await _operate(service, connection, request)
        return _open_page(service, request)
    except ConnectionError:
        raise
    except Exception as error:
        failure = api.counted(error)
        return _json({"error": str(failure)}, failure.http_status)
    finally:
        connection.busy = False
        gate.release(connection)


def _open_page(service: Filter, request: web.BaseRequest) -> web.Response:
    if request.method not in ("GET", "HEAD"):
        return _json({"error": "Use GET here."}, 405, Allow="GET, HEAD")
    if request.path == "/metrics":
        return web.Response(body=exposition(), headers={"Content-Type": CONTENT_TYPE})
    if request.path == "/healthz":
        return _json({"status": "ok"}) if service.is_healthy else _json({"status": "catching up"}, 503)
    if page := console_file(request.path):
        return web.Response(body=page.body, headers=page.headers)
    return _json({"error": "There is nothing at this path."}, 404)


async def _operate(service: Filter, connection: _Connection, request: web.BaseRequest) -> web.StreamResponse:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not api.has_token(service, token):
        metrics.refusals.add("not_allowed")
        refusal = {"error": "Send the token in state_dir as `Authorization: Bearer TOKEN`."}
        return _json(refusal, 401, **{"WWW-Authenticate": "Bearer"})
    if not (operation := api.OPERATIONS.get(request.path[4:])):
        return _json({"error": "There is no such operation."}, 404)
    if request.method != operation.method:
        return _json({"error": f"Use {operation.method} here."}, 405, Allow=operation.method)
    body = await _read_body(service, connection, request)
    parameters = request.query if request.query_string else {}
    call = api.Call(service, "http", "http", parameters, body, service.judge.names.administrators_teacher)
    result = await operation.perform(call)
    return await _stream(connection, request, result) if isinstance(result, AsyncGenerator) else _json(result)


async def _read_body(service: Filter, connection: _Connection, request: web.BaseRequest) -> bytes:
    limit = service.settings.max_message_bytes
    if (request.content_length or 0) > limit:
        raise api.too_large(service)
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunks, size = [], 0
    try:
        while chunk := await request.content.readany():
            size += len(chunk)
            if size > limit:
                raise api.too_large(service)
            if not connection.gate.hold(connection, len(chunk)):
                raise _BUSY
            chunks.append(chunk)
            connection.active_at = time.monotonic()
    except (web.RequestPayloadError, HttpProcessingError):
        raise BadInput("The request's body is not framed or encoded as its headers say.") from None
    return await assemble(chunks)


async def _stream(
    connection: _Connection, request: web.BaseRequest, pieces: AsyncGenerator[bytes]
) -> web.StreamResponse:
    response = web.StreamResponse(headers=_JSON | {"Content-Type": "application/octet-stream"})
    async with aclosing(pieces):
        async for piece in pieces:
            await response.prepare(request)  # Not before the first piece, whose failure must still set the status.
            await response.write(piece)
            connection.active_at = time.monotonic()
    return response
