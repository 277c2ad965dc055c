"""Ask the daemon over the spamc protocol: the API's operations, or any other verb."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec

from spamd.errors import BadInput, ConfigError, NotAllowed, SpamdError, StoreDamaged, TryLater
from spamd.planted_links import read_token, refuse_links
from spamd.settings.schema import Address, Settings

_PATIENCE_SECONDS = 660  # Longer than the daemon itself waits for the largest undo.
_PIECE_BYTES = 1 << 20
_ERRORS = {kind.exit_code: kind for kind in (BadInput, ConfigError, NotAllowed, StoreDamaged, TryLater)}


class NotRunning(SpamdError):
    exit_code = os.EX_UNAVAILABLE


class Client:
    """Parameters that are None are left out. Every failure is a SpamdError."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def call(self, operation: str, body: bytes = b"", **parameters: object) -> Any:
        """Return the operation's decoded JSON."""
        return self.send(operation, body, **parameters).json()

    def send(self, operation: str, body: bytes = b"", **parameters: object) -> "Reply":
        """Return as soon as the request is sent, so that several can be in flight."""
        headers = {"Operation": f"{operation}?{query_of(parameters)}", **self._token()}
        return _request(self._connect(), "CALL", headers, body)

    def _token(self) -> dict[str, str]:
        """Accounts that cannot read the token may still scan and teach."""
        try:
            return {"Token": read_token(self.settings.token_path)}
        except (OSError, ValueError):
            return {}

    def _connect(self) -> socket.socket:
        path = self.settings.socket_path
        if not self.settings.socket:
            refuse_links(Path(path))
        try:
            return connect(path, _PATIENCE_SECONDS)
        except OSError as error:
            if isinstance(error, PermissionError):
                raise NotAllowed(f"This account may not open {path}. Use root, or join the socket's group.") from None
            if isinstance(error, BlockingIOError):
                raise TryLater("The daemon is too busy to take a connection. Try again.") from None
            raise NotRunning(
                f"The daemon is not running on {path} ({error.strerror or error}). "
                "Start it with `spamd serve`, or give the --config that it uses."
            ) from None


class Reply:
    """The answer to one request. Read it once."""

    def __init__(self, link: socket.socket) -> None:
        self._link = link

    def json(self) -> Any:
        try:
            return msgspec.json.decode(b"".join(self.pieces()))
        except msgspec.DecodeError:
            raise _cut_off("the reply is incomplete") from None

    def pieces(self) -> Iterator[bytes]:
        with _hearing(), self._link, self._link.makefile("rb") as stream:
            words = stream.readline(_PIECE_BYTES).decode(errors="replace").split(None, 2)
            if len(words) < 3 or not words[1].isdecimal():
                raise _cut_off("no reply")
            if code := int(words[1]):
                error = _ERRORS.get(code, SpamdError)(words[2].strip())
                error.exit_code = code
                raise error
            stream.readline()
            while piece := stream.read(_PIECE_BYTES):
                yield piece

    def close(self) -> None:
        self._link.close()


def query_of(parameters: dict[str, object]) -> str:
    return urlencode({name: os.fsencode(str(value)) for name, value in parameters.items() if value is not None})


@contextmanager
def _hearing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _cut_off(error.strerror or str(error)) from None


def _cut_off(cause: str) -> TryLater:
    return TryLater(f"The daemon did not answer ({cause}). See its log, and try again.")


def connect(address: Address | str, seconds: float) -> socket.socket:
    if isinstance(address, Address):
        return socket.create_connection(address, seconds)
    link = socket.socket(socket.AF_UNIX)
    try:
        link.settimeout(seconds)
        link.connect(address)
    except OSError:
        link.close()
        raise
    return link


def ask_spamc(address: Address | str, verb: str, message: bytes, headers: dict[str, str], seconds: float) -> bytes:
    """Return the end of a successful reply, or raise the SpamdError that its status stands for."""
    try:
        link = connect(address, seconds)
    except OSError as error:
        raise TryLater(f"Cannot connect ({error.strerror or error}).") from None
    return b"".join(_request(link, verb, headers, message).pieces())


def _request(link: socket.socket, verb: str, headers: dict[str, str], body: bytes) -> Reply:
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with suppress(OSError):  # The reply says why the daemon stopped reading.
        link.sendall(f"{verb} SPAMC/1.5\r\n{head}Content-length: {len(body)}\r\n\r\n".encode())
        link.sendall(body)
    return Reply(link)
