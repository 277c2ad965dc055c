"""What a spamc and an HTTP connection have in common: the limiter, slow readers, and a refusal that arrives."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import cast

from spamd.errors import BadInput, NotAllowed, SpamdError, TooLarge, TryLater
from spamd.filter.service import Filter
from spamd.protocols.connection_limits import PIECE_BYTES, ConnectionLimiter, Seat
from spamd.telemetry import metrics
from spamd.telemetry.log import log_fault

_BUSY = "spamd is busy or stopping. Try again."
_REFUSAL_CAUSES = {401: "not_allowed", 403: "not_allowed", 413: "too_large"}


class Connection(asyncio.Protocol):
    transport: asyncio.Transport
    seat: Seat
    has_failed = False
    _writable: asyncio.Event | None = None

    def __init__(self, service: Filter, limiter: ConnectionLimiter, interface: str) -> None:
        self.service, self._limiter, self.interface = service, limiter, interface
        self.chunks: list[bytes] = []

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
        self.seat = Seat(self._limiter, self, self.transport)
        if not self.seat.is_admitted:
            self.fail(TryLater(_BUSY))

    def connection_lost(self, exc: Exception | None) -> None:
        self.seat.leave()
        self.resume_writing()

    def resume_writing(self) -> None:
        if self._writable:
            self._writable.set()

    def dismiss(self) -> None:
        if self.owes_reply and not self.has_failed and not self.transport.is_closing():
            self.transport.write(self.refusal(TryLater(_BUSY)))
        self.chunks.clear()
        self.transport.abort()

    def give_way(self) -> None:
        if self.owes_reply:
            self.fail(TryLater(_BUSY))
        else:
            self.dismiss()

    def reserve(self, size: int) -> None:
        """Account for one more piece in memory."""
        if not self.seat.hold(self.seat.held + size + PIECE_BYTES):
            raise TryLater(_BUSY)

    async def send(self, *pieces: bytes) -> None:
        """Write, and wait until the client has taken it."""
        if self.transport.is_closing():
            return
        self.transport.writelines(pieces)
        if (unsent := self.transport.get_write_buffer_size()) > self.transport.get_write_buffer_limits()[1]:
            held, self._writable = self.seat.held, asyncio.Event()
            if not self.seat.hold(held + unsent):
                self.transport.abort()
                return
            self.seat.start_clock()
            await self._writable.wait()
            self.seat.stop_clock()
            self.seat.hold(held)

    async def stream(self, head: bytes, pieces: AsyncGenerator[bytes], framed: Callable[[bytes], bytes]) -> None:
        """The head waits for the first piece, so that a failure to start is still an ordinary refusal."""
        async with aclosing(pieces):
            try:
                async for piece in pieces:
                    await self.send(head, framed(piece))
                    head = b""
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
        reply = self.refusal(counted(error))
        if not self.transport.is_closing():
            self.transport.write(reply)
            self.transport.write_eof()
        if self.seat.is_admitted:
            self.seat.see_off()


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
