"""A worker's connection to the learner, which it reopens whenever the learner has been replaced."""

import asyncio
import socket
from itertools import count
from typing import Any, TypeVar

import msgspec

from spamd import errors
from spamd.errors import TryLater
from spamd.learning.requests import Request, frame, take_frames

_MOST_UNSENT_BYTES = 64 << 20
_TOO_BUSY = "The learner is too busy to answer. Try again."
T = TypeVar("T")


def _fail(answer: asyncio.Future[Any], cause: str) -> None:
    if not answer.done():
        answer.set_exception(TryLater(cause))


class _Connection(asyncio.Protocol):
    transport: asyncio.WriteTransport

    def __init__(self) -> None:
        self.waiting: dict[int, asyncio.Future[Any]] = {}
        self._buffer = bytearray()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        for payload in take_frames(self._buffer):
            number, failure, result = msgspec.msgpack.decode(payload)
            if (future := self.waiting.pop(number, None)) and not future.done():
                if failure:
                    future.set_exception(getattr(errors, failure)(result))
                else:
                    future.set_result(result)

    def connection_lost(self, exc: Exception | None) -> None:
        for future in self.waiting.values():
            _fail(future, "The learner stopped before it answered. Try again.")


class LearnerClient:
    def __init__(self, address: bytes) -> None:
        self._address = address
        self._connection: _Connection | None = None
        self._connecting = asyncio.Lock()
        self._numbers = count()

    async def ask(self, request: Request, kind: type[T], seconds: float = 30) -> T:
        connection = self._connection
        if not connection or connection.transport.is_closing():
            try:
                connection = await self._connected()
            except OSError as error:
                raise TryLater(f"The learner cannot be reached ({error.strerror}). Try again.") from None
        # Requests that timed out stay in this buffer for as long as no learner reads it.
        if connection.transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:
            raise TryLater(_TOO_BUSY)
        loop, number = asyncio.get_running_loop(), next(self._numbers)
        connection.transport.write(frame((number, request)))
        answer = connection.waiting[number] = loop.create_future()
        timer = loop.call_later(seconds, _fail, answer, _TOO_BUSY)
        try:
            return msgspec.convert(await answer, kind)
        finally:
            timer.cancel()
            connection.waiting.pop(number, None)

    async def _connected(self) -> _Connection:
        async with self._connecting:
            if not self._connection or self._connection.transport.is_closing():
                link = socket.socket(socket.AF_UNIX)
                link.setblocking(False)
                link.connect(self._address)  # uvloop cannot dial an address that has no path.
                loop = asyncio.get_running_loop()
                transport, self._connection = await loop.create_unix_connection(_Connection, sock=link)
                self._connection.transport = transport
            return self._connection
