"""HTTP requests and replies as bytes, on httptools. Owns no socket."""

from collections import deque
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import cast

import httptools
import msgspec

from spamd.errors import BadInput, SpamdError, TooLarge

LONGEST_HEAD = 65536
_MOST_AHEAD = 100
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
JSON = {"Content-Type": "application/json", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n" for status in HTTPStatus}


class HttpError(BadInput):
    def __init__(self, status: int, cause: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.http_status, self.headers = status, headers or {}


class Request(msgspec.Struct):
    method: str
    path: str
    query: str
    headers: dict[bytes, bytes]
    keep_alive: bool


class End:
    """The body is complete."""


Event = Request | bytes | type[End]


class _Callbacks:
    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit, self._target = emit, b""
        self.headers: dict[bytes, bytes] = {}
        self.on_body = emit
        self.parser = httptools.HttpRequestParser(self)

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        path, _, query = self._target.decode(errors="replace").partition("?")
        keep_alive = self.parser.should_keep_alive() and self.parser.get_http_version() == "1.1"
        self._emit(Request(self.parser.get_method().decode(), path, query, self.headers, keep_alive))
        self._target, self.headers = b"", {}

    def on_message_complete(self) -> None:
        self._emit(End)
        self.headers = {}


class Parser:
    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self._callbacks = _Callbacks(self.events.append)
        self._fruitless, self._has_declined = 0, False

    def feed(self, data: bytes) -> None:
        """Add to `events`. Raises BadInput for what is not HTTP."""
        waiting = len(self.events)
        try:
            self._callbacks.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            raise BadInput("The request is not valid HTTP.") from None
        if self.events.count(End) > _MOST_AHEAD:
            raise TooLarge(f"Send at most {_MOST_AHEAD} requests ahead of their replies.")
        self._fruitless = self._fruitless + len(data) if len(self.events) == waiting else 0
        if self._fruitless > LONGEST_HEAD:
            raise TooLarge(f"The request's headers are longer than {LONGEST_HEAD} bytes.")

    def _decline_upgrade(self, rest: bytes) -> None:
        """Some clients offer HTTP/2 unasked, and httptools then skips the body. So it is read again without that."""
        _, request = self.events.pop(), cast(Request, self.events.pop())
        if request.headers.pop(b"upgrade", None) is None or self._has_declined:
            raise BadInput("This port speaks only HTTP/1.1.")
        self.close()
        self._callbacks, self._has_declined = _Callbacks(self.events.append), True
        lines = [
            f"{request.method} {request.path}?{request.query} HTTP/1.1".encode(),
            *map(b": ".join, request.headers.items()),
        ]
        self.feed(b"\r\n".join([*lines, b"", rest]))
        self._has_declined = False

    def close(self) -> None:
        del self._callbacks.parser  # It refers back to its callbacks, and would wait for the garbage collector.


def head(status: int, headers: Mapping[str, str], length: int | None, *, keep_alive: bool) -> bytes:
    """With no length, the body is chunked."""
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    framing = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    closing = "" if keep_alive else "Connection: close\r\n"
    return f"{_STATUS_LINES[status]}{lines}{closing}{framing}\r\n\r\n".encode()


def chunk(piece: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(piece), piece)


def refusal(error: SpamdError) -> bytes:
    body = msgspec.json.encode({"error": str(error)})
    headers = {**JSON, **(error.headers if isinstance(error, HttpError) else {})}
    if error.http_status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return head(error.http_status, headers, len(body), keep_alive=False) + body
