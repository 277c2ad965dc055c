"""Ask the daemon: the API's operations, or any other verb of the spamc protocol."""

import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec

from spamd.errors import BadInput, ConfigError, NotAllowed, SpamdError, StoreDamaged, TryLater
from spamd.mailboxes.files import Item, batched
from spamd.private_files import read_token, refuse_links
from spamd.settings.loading import read_secret
from spamd.settings.schema import Address, Settings

_PATIENCE_SECONDS = 660  # Longer than the daemon itself waits for the largest undo.
_REMOTE_SECONDS = 120
_LARGEST_REMOTE_REPLY = 1 << 24
_PIECE_BYTES = 1 << 20
_BATCH_MESSAGES, _BATCH_BYTES = 64, 512 << 10
_BY_EXIT_CODE = {kind.exit_code: kind for kind in (BadInput, ConfigError, NotAllowed, StoreDamaged, TryLater)}
_BY_HTTP_STATUS = {400: BadInput, 401: NotAllowed, 403: NotAllowed, 413: BadInput, 500: SpamdError}


class NotRunning(SpamdError):
    exit_code = os.EX_UNAVAILABLE


class Client:
    """Parameters that are None are left out. Every failure is a SpamdError.

    With `remote`, `call` goes to feedback.server if that is set, with the secret that lets Dovecot report and sweep.
    """

    def __init__(self, settings: Settings, *, remote: bool = False) -> None:
        self.settings, url = settings, settings.feedback.server
        self._post = _poster(url, read_secret(settings)) if remote and url else None

    def call(self, operation: str, body: bytes = b"", **parameters: object) -> Any:
        """Return the operation's decoded JSON."""
        if self._post:
            return self._post(_target(operation, parameters), body)
        return self.send(operation, body, **parameters).json()

    def send(self, operation: str, body: bytes = b"", **parameters: object) -> "Reply":
        """Return as soon as the request is on the socket, so that several can be in flight."""
        headers = {"Operation": _target(operation, parameters), **self._token()}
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
        try:
            with self._link, self._link.makefile("rb") as stream:
                words = stream.readline(_PIECE_BYTES).decode(errors="replace").split(None, 2)
                if len(words) < 3 or not words[1].isdecimal():
                    raise _cut_off("no reply")
                if code := int(words[1]):
                    refusal = _BY_EXIT_CODE.get(code, SpamdError)(words[2].strip())
                    refusal.exit_code = code
                    raise refusal
                stream.readline()
                while piece := stream.read(_PIECE_BYTES):
                    yield piece
        except OSError as error:
            raise _cut_off(error.strerror or str(error)) from None

    def close(self) -> None:
        self._link.close()


def batches(items: Iterable[Item], max_bytes: int) -> Iterator[list[Item]]:
    return batched(items, lambda item: len(item.raw or b""), _BATCH_MESSAGES, min(_BATCH_BYTES, max_bytes))


def packed(batch: list[Item]) -> tuple[bytes, str]:
    """A request's body and its `sizes`. Unreadable items are left out."""
    raws = [item.raw for item in batch if item.raw]
    return b"".join(raws), ",".join(str(len(raw)) for raw in raws)


def _target(operation: str, parameters: dict[str, object]) -> str:
    given = {name: os.fsencode(str(value)) for name, value in parameters.items() if value is not None}
    return f"{operation}?{urlencode(given)}"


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


def _poster(url: str, secret: str) -> Callable[[str, bytes], Any]:
    """This reads all the files that it needs now, since the spool gives up root before it posts."""
    import http.client  # Here, as these would slow the start of every command.
    import ssl

    server, headers = urlsplit(url), {"Authorization": f"Bearer {secret}"}
    tls = ssl.create_default_context() if server.scheme == "https" else None

    def post(target: str, body: bytes) -> Any:
        link = (
            http.client.HTTPSConnection(server.netloc, timeout=_REMOTE_SECONDS, context=tls)
            if tls
            else http.client.HTTPConnection(server.netloc, timeout=_REMOTE_SECONDS)
        )
        try:
            link.connect()
        except OSError as error:
            raise TryLater(f"Cannot connect to {url} ({error.strerror or error}).") from None
        with suppress(OSError):  # The reply says why the daemon stopped reading.
            link.request("POST", f"{server.path.rstrip('/')}/v1/{target}", body, headers)
        try:
            with closing(link), link.getresponse() as reply:
                return _remote_answer(url, reply.status, reply.read(_LARGEST_REMOTE_REPLY))
        except (OSError, http.client.HTTPException) as error:
            raise TryLater(f"{url} did not answer ({error}). See its log, and try again.") from None

    return post


def _remote_answer(url: str, status: int, body: bytes) -> Any:
    """What a proxy says in the daemon's place is never a reason to give a report up."""
    try:
        if status == 200:
            return msgspec.json.decode(body)
        cause = msgspec.json.decode(body, type=dict[str, str])["error"]
    except (msgspec.DecodeError, KeyError):
        raise TryLater(f"{url} answered {status}, but not as spamd does. Check feedback.server.") from None
    if status == 401:
        cause = "it does not know this secret. Put the same one in feedback.secret_file on both hosts."
    raise _BY_HTTP_STATUS.get(status, TryLater)(f"{url}: {cause}")
