"""Perform the operations of protocols/api.py over the daemon's Unix socket. Light: hooks start a process a message."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from spamd.errors import BadInput, ConfigError, NotAllowed, SpamdError, StoreDamaged, TryLater
from spamd.settings.schema import Settings

_PATIENCE_SECONDS = 660  # Longer than the daemon itself waits for the largest undo.
_PIECE_BYTES = 1 << 20
_ERRORS = {kind.exit_code: kind for kind in (BadInput, ConfigError, NotAllowed, StoreDamaged, TryLater)}
_UNRESERVED = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789,.-_")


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
        query = "&".join(f"{name}={_quoted(value)}" for name, value in parameters.items() if value is not None)
        head = f"CALL SPAMC/1.5\r\nOperation: {operation}?{query}\r\nContent-length: {len(body)}\r\n"
        link = self._connect()
        # A daemon that refuses a request may stop reading it. Its reply says why.
        with suppress(OSError):
            link.sendall(head.encode() + self._token_header() + b"\r\n")
            link.sendall(body)
        return Reply(link)

    def _token_header(self) -> bytes:
        """Accounts that cannot read the token may still scan and teach."""
        try:
            with open(self.settings.token_path, encoding="utf-8-sig") as file:
                return f"Token: {file.read().strip()}\r\n".encode()
        except (OSError, ValueError):
            return b""

    def _connect(self) -> socket.socket:
        path, link = self.settings.socket_path, socket.socket(socket.AF_UNIX)
        link.settimeout(_PATIENCE_SECONDS)
        try:
            link.connect(path)
        except OSError as error:
            link.close()
            if isinstance(error, PermissionError):
                raise NotAllowed(f"This account may not open {path}. Use root, or join the socket's group.") from None
            if isinstance(error, BlockingIOError):
                raise TryLater("The daemon is too busy to take a connection. Try again.") from None
            raise NotRunning(
                f"The daemon is not running on {path} ({error.strerror or error}). "
                "Start it with `spamd serve`, or give the --config that it uses."
            ) from None
        return link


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


@contextmanager
def _hearing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _cut_off(error.strerror or str(error)) from None


def _cut_off(cause: str) -> TryLater:
    return TryLater(f"The daemon did not answer ({cause}). See its log, and try again.")


def _quoted(value: object) -> str:
    """Percent-encode, without the milliseconds that importing urllib takes."""
    return "".join(chr(byte) if byte in _UNRESERVED else f"%{byte:02X}" for byte in os.fsencode(str(value)))
