"""The next hop of the SMTP and LMTP filters, and the reuse of connections to it.

aiosmtplib cannot do this job: it keeps only one reply to each command, which rules out LMTP, and it rewrites line ends.
"""

import asyncio
import re
import socket
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import cast

from spamd.errors import TryLater
from spamd.protocols.smtp import wire
from spamd.settings.schema import Settings, parse_address

HOST_NAME = socket.gethostname()
_IDLE_SECONDS = 2  # An idle connection takes up one of the next hop's few processes.
_REUSE_SECONDS = 300
_GREETING_SECONDS = 10
_MOST_UNREAD_BYTES = 1 << 20
_REPLY = re.compile(rb"(?>[2-5]\d\d-[^\n]*+\n)*+[2-5]\d\d(?: [^\n]*+|\r)?\n")
_REPLY_SO_FAR = re.compile(rb"(?>[2-5]\d\d-[^\n]*+\n)*+[^\n]*+")


def is_lmtp(url: str | None) -> bool:
    return (url or "").startswith("lmtp:")


class RelayError(TryLater):
    """The next hop is down, slow or talking nonsense. The connection is closed."""


class NextHop(asyncio.Protocol):
    """One connection. Replies are whole, with their line ends."""

    _transport: asyncio.Transport
    _waiter: asyncio.Future[None] | None = None
    _is_paused = _is_in_data = False
    _failure = ""

    def __init__(self, url: str, seconds: float) -> None:
        self.url, self.seconds, self.is_lmtp = url, seconds, is_lmtp(url)
        self.extensions: wire.Extensions = {}
        self._loop = asyncio.get_running_loop()
        self._replies: deque[bytes] = deque()
        self._unread = b""
        self.opened_at = time.monotonic()

    @property
    def is_in_step(self) -> bool:
        return not (self._failure or self._replies or self._unread or self._transport.is_closing())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.abort("it closed the connection")

    def pause_writing(self) -> None:
        self._is_paused = True

    def resume_writing(self) -> None:
        self._is_paused = False
        self._wake()

    def data_received(self, data: bytes) -> None:
        data, start = self._unread + data, 0
        while reply := _REPLY.match(data, start):
            self._replies.append(reply[0])
            start = reply.end()
        self._unread = data[start:]
        if self._unread and (len(data) > _MOST_UNREAD_BYTES or not _REPLY_SO_FAR.fullmatch(self._unread)):
            self.abort("its reply is not SMTP")
        elif start and self._waiter:
            self._wake()
        elif len(self._replies) > _MOST_UNREAD_BYTES // 100:
            self.abort("it replied out of turn")

    async def open(self) -> None:
        address = parse_address(self.url.partition("://")[2])
        try:
            async with asyncio.timeout(self.seconds):
                if isinstance(address, str):
                    await self._loop.create_unix_connection(lambda: self, address)
                else:
                    await self._loop.create_connection(lambda: self, *address)
        except OSError as error:
            raise RelayError(error.strerror or "connecting took too long") from None
        await self.reply(b"2")
        reply = await self.ask(f"{'LHLO' if self.is_lmtp else 'EHLO'} {HOST_NAME}\r\n".encode())
        if reply.startswith(b"5") and not self.is_lmtp:
            reply = await self.ask(f"HELO {HOST_NAME}\r\n".encode())
        if not reply.startswith(b"2"):
            raise self.abort(f"it replied {reply[:3].decode()} to our greeting")
        self.extensions = wire.parse_extensions(reply)

    async def ask(self, command: bytes, classes: bytes = b"245") -> bytes:
        self._speak(command)
        return await self.reply(classes)

    async def send_sender(self, forwarded: Mapping[str, str], sender: wire.Path) -> bytes:
        for command in wire.xforward_commands(forwarded, self.extensions):
            await self.ask(command)  # A refusal costs only detail in the next hop's log.
        return await self.ask(sender.command(self.extensions))

    async def send_data(self, pieces: Iterable[bytes | memoryview]) -> bytes | None:
        """Return the refusal of DATA. Otherwise the message is sent, and its replies are to be read."""
        self._is_in_data = True
        if not (reply := await self.ask(b"DATA\r\n", b"345")).startswith(b"3"):
            return reply
        unsent = []  # So that most messages take one write.
        for piece in pieces:
            unsent.append(piece)
            if len(piece) >= wire.DATA_PIECE_BYTES:
                self._speak(*unsent)
                unsent.clear()
                await asyncio.sleep(0)  # Other clients go in between.
                while self._is_paused and not self._failure:
                    await self._wait()
        self._speak(*unsent, b".\r\n")
        self._is_in_data = False
        return None

    async def reply(self, classes: bytes = b"245") -> bytes:
        while not self._replies:
            if self._failure:
                raise RelayError(self._failure)
            await self._wait()
        reply = self._replies.popleft()
        if reply[0] not in classes or reply.startswith(b"421"):
            raise self.abort(f"it replied {reply[:3].decode()}")
        return reply

    def quit(self) -> None:
        if self._is_in_data:  # QUIT would be part of the message.
            self.abort("the message was abandoned")
        elif not self._transport.is_closing():
            self._transport.write(b"QUIT\r\n")
            self._transport.close()

    def abort(self, cause: str) -> RelayError:
        """Hang up, so that the next hop discards any part of a message."""
        self._failure = self._failure or cause
        self._transport.abort()
        self._wake()
        return RelayError(self._failure)

    def _speak(self, *pieces: bytes | memoryview) -> None:
        # A reply that came early would be taken for the answer to this, and a 250 would then lose the message.
        if not self.is_in_step:
            raise self.abort("it replied or hung up out of turn")
        self._transport.writelines(pieces)

    async def _wait(self) -> None:
        self._waiter = self._loop.create_future()
        timer = self._loop.call_later(self.seconds, self.abort, "it took longer than limits.relay_seconds")
        try:
            await self._waiter
        except asyncio.CancelledError:
            self.abort("the client left")
            raise
        finally:
            timer.cancel()

    def _wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.done():
            waiter.set_result(None)


class Relay:
    """One listener's idle connections."""

    def __init__(self) -> None:
        self._idle: list[tuple[NextHop, asyncio.TimerHandle]] = []

    async def extensions(self, settings: Settings) -> wire.Extensions:
        """What the next hop offers now; nothing if it is down. The connection then waits for the client's MAIL."""
        try:
            async with asyncio.timeout(_GREETING_SECONDS):
                hop = self._take_idle(settings) or await _open(settings)
        except (RelayError, TimeoutError):
            return {}
        self.release(hop)
        return hop.extensions

    async def begin(self, settings: Settings, forwarded: Mapping[str, str], sender: wire.Path) -> tuple[NextHop, bytes]:
        """Send MAIL, and return its reply."""
        if hop := self._take_idle(settings):
            # No message has been sent yet, so whatever goes wrong can be tried afresh without a duplicate.
            with suppress(RelayError):
                if (reply := await hop.send_sender(forwarded, sender)).startswith(b"2"):
                    return hop, reply
            hop.quit()
        hop = await _open(settings)
        return hop, await hop.send_sender(forwarded, sender)

    def release(self, hop: NextHop) -> None:
        """Keep a connection that has no message under way for the next one."""
        self._idle.append((hop, asyncio.get_running_loop().call_later(_IDLE_SECONDS, hop.quit)))

    def _take_idle(self, settings: Settings) -> NextHop | None:
        while self._idle:
            hop, timer = self._idle.pop()
            timer.cancel()
            if hop.url == settings.relay and hop.is_in_step and time.monotonic() - hop.opened_at < _REUSE_SECONDS:
                hop.seconds = settings.limits.relay_seconds
                return hop
            hop.quit()
        return None


async def _open(settings: Settings) -> NextHop:
    assert settings.relay, "no listener runs without one"
    hop = NextHop(settings.relay, settings.limits.relay_seconds)
    await hop.open()
    return hop
