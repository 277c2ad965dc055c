"""What a spamc and an HTTP connection have in common: the limiter, slow readers, and a refusal that arrives."""

import asyncio
import socket
import struct
import time
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing
from typing import Any, cast

from spamd.errors import BadInput, NotAllowed, SpamdError, TooLarge, TryLater
from spamd.filter.service import Filter
from spamd.protocols.connection_limits import ConnectionLimiter
from spamd.telemetry import metrics
from spamd.telemetry.log import log_fault

_LINGER_SECONDS = 5
_BUSY = "spamd is busy or stopping. Try again."
_tasks: set[asyncio.Task[object]] = set()

_CREDENTIALS = struct.Struct("iII")
_REFUSAL_CAUSES = {401: "not_allowed", 403: "not_allowed", 413: "too_large"}


def spawn(work: Coroutine[Any, Any, object]) -> None:
    task = asyncio.get_running_loop().create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)


class Connection(asyncio.Protocol):
    transport: asyncio.Transport
    has_failed = False
    _writable: asyncio.Event | None = None

    def __init__(self, service: Filter, limiter: ConnectionLimiter, interface: str) -> None:
        self.service, self.limiter, self.interface = service, limiter, interface
        self.chunks: list[bytes] = []
        self.active_at = time.monotonic()

    @property
    def busy(self) -> bool:
        raise NotImplementedError

    @property
    def owes_reply(self) -> bool:
        """Whether the client would take what is written now for the start of a reply."""
        raise NotImplementedError

    def refusal(self, error: SpamdError) -> bytes:
        raise NotImplementedError

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if not self.limiter.admit(self):
            self.fail(TryLater(_BUSY))

    def connection_lost(self, exc: Exception | None) -> None:
        self.limiter.leave(self)
        if self._writable:
            self._writable.set()

    def resume_writing(self) -> None:
        self.active_at = time.monotonic()
        if self._writable:
            self._writable.set()

    def dismiss(self) -> None:
        if self.owes_reply and not self.has_failed and not self.transport.is_closing():
            self.transport.write(self.refusal(TryLater(_BUSY)))
        self.transport.abort()

    def reserve(self, size: int) -> None:
        if not self.limiter.hold(self, size):
            raise TryLater(_BUSY)

    async def send(self, *pieces: bytes) -> None:
        """Write, and wait until the client has taken it."""
        if self.transport.is_closing():
            return
        self.transport.writelines(pieces)
        if self.transport.get_write_buffer_size() > self.transport.get_write_buffer_limits()[1]:
            self._writable = asyncio.Event()
            await self._writable.wait()

    async def stream(self, head: bytes, pieces: AsyncGenerator[bytes], framed: Callable[[bytes], bytes]) -> None:
        """The head waits for the first piece, so that a failure to start is still an ordinary refusal."""
        async with aclosing(pieces):
            try:
                async for piece in pieces:
                    await self.send(head, framed(piece))
                    head, self.active_at = b"", time.monotonic()
                    if self.transport.is_closing():
                        return
            except Exception:
                if not head:
                    self.transport.abort()
                raise

    def fail(self, error: Exception) -> None:
        """Closing with unread input would reset the connection and lose the error, so input is read on for a while."""
        self.has_failed = True
        self.chunks.clear()
        self.limiter.release(self)
        reply = self.refusal(counted(error))
        if not self.transport.is_closing():
            self.transport.write(reply)
            self.transport.write_eof()
            # Past the limit on connections there are no descriptors to spare.
            seconds = _LINGER_SECONDS if self.limiter.knows(self) else 0.2
            asyncio.get_running_loop().call_later(seconds, self.transport.close)


def peer_uid(transport: asyncio.BaseTransport) -> int | None:
    """None over TCP."""
    link = transport.get_extra_info("socket")
    if link.family != socket.AF_UNIX:
        return None
    uid: int = _CREDENTIALS.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))[1]
    return uid


def too_large(service: Filter) -> TooLarge:
    return TooLarge(f"The message is larger than max_message_bytes ({service.settings.max_message_bytes}).")


def counted(error: Exception) -> SpamdError:
    """Account for a failed request, and return what its client may be told."""
    if not isinstance(error, SpamdError):
        metrics.errors.add("internal")
        log_fault("request_failed", error)
        return SpamdError("spamd failed on this request. Its log says where.")
    if isinstance(error, BadInput | NotAllowed):
        metrics.refusals.add(_REFUSAL_CAUSES.get(error.http_status, "malformed"))
    return error
