"""One listener's budget of connections and memory in one worker: who gets it, who is too slow, and a clean stop."""

import asyncio
import math
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, nullcontext
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from spamd.errors import BadInput, NotAllowed, SpamdError, TooLarge, TryLater
from spamd.filter.service import Filter
from spamd.protocols.peers import caller_of
from spamd.telemetry import metrics
from spamd.telemetry.log import log_fault

PIECE_BYTES = 64  # What Python spends on keeping one more piece, however short.

_ALWAYS_FITS = 8192  # For each connection, so that commands and /healthz get through when memory is short.
_UNCOUNTED_REPLY_BYTES = 65536  # The kernel takes this much at once.
_LEAST_BYTES_PER_SECOND = 1000
_STALLED_SECONDS = 1
_LINGER_SECONDS = 5
_MOST_LINGERING = 100
_BUSY = "spamd is busy or stopping. Try again."
_REFUSAL_CAUSES = {401: "not_allowed", 403: "not_allowed", 413: "too_large"}
T = TypeVar("T")


class Connection:
    """What every protocol's connection has in common: its caller, its deadline and its part of the budget."""

    link: asyncio.Transport
    task: asyncio.Task[Any] | None = None  # Cancelled if the client goes before its work has begun.
    held = 0  # Bytes in memory.
    grace = 0.0  # How much longer than others its protocol lets it be silent just now.
    is_admitted = _is_working = _has_left = False

    def __init__(self, limiter: "ConnectionLimiter") -> None:
        self.limiter, self.service = limiter, limiter.service

    @property
    def is_busy(self) -> bool:
        """Whether a message is in flight, which a clean stop waits for."""
        raise NotImplementedError

    def dismiss(self) -> None:
        """Say "try later" in the client's own protocol, if it can be said now, and close."""
        raise NotImplementedError

    def give_way(self) -> None:
        """Free the memory, and see that the message is tried again later."""
        raise NotImplementedError

    @property
    def is_trusted(self) -> bool:
        return self.service.callers.is_trusted(self.caller)

    def enter(self, transport: Any) -> bool:
        self.link, self.caller, self.kept_up_until = transport, caller_of(transport), time.monotonic()
        self.is_admitted = self.limiter.admit(self)
        return self.is_admitted

    def leave(self) -> None:
        """Work that has begun keeps its memory in use, even if the client has gone."""
        self._has_left = True
        if not self._is_working:
            if self.task:
                self.task.cancel()
            self.limiter.remove(self)

    def note_progress(self, size: int) -> None:
        """Bytes buy only the time that they should take, so a trickle cannot put off the deadline."""
        if self.kept_up_until != math.inf:
            self.kept_up_until = min(time.monotonic(), self.kept_up_until + size / _LEAST_BYTES_PER_SECOND)

    def stop_clock(self) -> None:
        """The client is waiting for us."""
        self.kept_up_until = math.inf

    def start_clock(self) -> None:
        self.kept_up_until = time.monotonic()

    def hold(self, total: int) -> bool:
        """Account for `total` bytes in place of those held so far, unless they do not fit."""
        if (total > _ALWAYS_FITS or self.held > _ALWAYS_FITS) and not self.limiter.charge(self, total):
            return False
        self.held = total
        return True

    async def serve(self, work: Callable[[], Awaitable[T]], *, at_once: bool) -> T:
        """Unless it is `at_once`, a caller is served on one connection at a time, and others go in between."""
        async with nullcontext() if at_once else self.limiter.turns.setdefault(self.caller.key, asyncio.Lock()):
            if not at_once:
                await asyncio.sleep(0)
            self.stop_clock()
            self._is_working = True
            try:
                return await work()
            finally:
                self._is_working, self.task = False, None
                self.start_clock()
                if self._has_left:
                    self.leave()


class RequestConnection(Connection):
    """For spamc and HTTP, where a request can be refused at any point, which ends the connection."""

    has_failed = False

    def __init__(self, limiter: "ConnectionLimiter") -> None:
        super().__init__(limiter)
        self.chunks: list[bytes] = []

    @property
    def owes_reply(self) -> bool:
        """Whether the client would take what is written now for the start of a reply."""
        raise NotImplementedError

    def refusal(self, error: SpamdError) -> bytes:
        raise NotImplementedError

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if not self.enter(transport):
            self.fail(TryLater(_BUSY))

    def dismiss(self) -> None:
        if self.owes_reply and not self.has_failed and not self.link.is_closing():
            self.link.write(self.refusal(TryLater(_BUSY)))
        self.chunks.clear()
        self.link.abort()

    def give_way(self) -> None:
        if self.owes_reply:
            self.fail(TryLater(_BUSY))
        else:
            self.dismiss()

    def reserve(self, size: int) -> None:
        """Account for one more piece in memory."""
        if not self.hold(self.held + size + PIECE_BYTES):
            raise TryLater(_BUSY)

    async def send(self, piece: bytes, write: Callable[[bytes], Awaitable[None]]) -> None:
        """`write` returns once the client has taken the piece. Until then it counts, and the clock runs."""
        held = self.held
        if len(piece) <= _UNCOUNTED_REPLY_BYTES or self.hold(held + len(piece)):
            self.start_clock()
            await write(piece)
            self.stop_clock()
            self.hold(min(held, self.held))
        else:
            self.link.abort()
        if self.link.is_closing():
            raise ConnectionResetError

    async def stream(self, pieces: AsyncGenerator[bytes], write: Callable[[bytes], Awaitable[None]]) -> None:
        """A failure before the first piece can still be an ordinary refusal. After it, the reply is cut off."""
        async with aclosing(pieces):
            piece: bytes | None = await anext(pieces)
            try:
                while piece is not None:
                    await self.send(piece, write)
                    piece = await anext(pieces, None)
            except Exception:
                self.link.abort()
                raise

    def fail(self, error: Exception) -> None:
        """Closing with unread input would reset the connection and lose the error, so input is read on for a while."""
        if self.has_failed or (isinstance(error, ConnectionError) and self.link.is_closing()):
            return
        self.has_failed = True
        self.chunks.clear()
        reply = self.refusal(counted(error))
        if not self.link.is_closing():
            self.link.write(reply)
            self.link.write_eof()
        if self.is_admitted:
            self.leave()
            self.limiter.linger(self.link)


class ConnectionLimiter:
    """When the budget is spent, the caller that has most of it gives way to the others."""

    def __init__(self, service: Filter, interface: str, descriptors: int) -> None:
        self.service, self.interface = service, interface
        self.turns: WeakValueDictionary[int | str, asyncio.Lock] = WeakValueDictionary()
        self._most_lingering = min(_MOST_LINGERING, descriptors // 4)
        self._most_open = descriptors - self._most_lingering
        self._charges: dict[Connection, int] = {}  # The bytes that count, for each open connection, oldest first.
        self._lingering: deque[tuple[float, asyncio.Transport]] = deque()
        self._buffered = 0

    def admit(self, new: Connection) -> bool:
        count = len(self._charges)
        if count >= self.service.settings.limits.connections or count >= self._most_open:
            metrics.refusals.add("connections")
            if not (other := self._next_to_give_way(new, 1, of_memory=False)):
                if self.interface != "http":  # What it came for is not known, and is seldom mail.
                    _note_turned_away(new)
                self.linger(new.link)
                return False
            self._dismiss(other)
        self._charges[new] = 0
        return True

    def remove(self, connection: Connection) -> None:
        self._buffered -= self._charges.pop(connection, 0)

    def charge(self, connection: Connection, held: int) -> bool:
        """One message always fits."""
        if (before := self._charges.get(connection)) is None:
            return held <= connection.held
        more, most = max(0, held - _ALWAYS_FITS) - before, self.service.settings.limits.buffered_bytes
        while more > 0 and self._buffered + more > most and self._buffered > before:
            metrics.refusals.add("busy")
            if not (other := self._next_to_give_way(connection, more, of_memory=True)):
                _note_turned_away(connection)
                return False
            other.give_way()
            other.hold(0)
        self._buffered += more
        self._charges[connection] += more
        return True

    def linger(self, transport: asyncio.Transport) -> None:
        """Give the client a little time to read our last reply."""
        self._lingering.append((time.monotonic() + _LINGER_SECONDS, transport))
        if len(self._lingering) > self._most_lingering:
            self._lingering.popleft()[1].abort()

    def dismiss_late(self) -> None:
        """Called every second, which is far cheaper than a timer for each connection."""
        now = time.monotonic()
        cutoff = now - self.service.settings.limits.idle_seconds
        for connection in [each for each in self._charges if each.kept_up_until + each.grace < cutoff]:
            metrics.refusals.add("timeout")
            self._dismiss(connection)
        while self._lingering and self._lingering[0][0] < now:
            self._lingering.popleft()[1].abort()

    async def drain(self, seconds: float) -> None:
        """Close each connection once it has no message in flight, and the rest after `seconds`."""
        deadline = time.monotonic() + seconds
        while self._charges:
            is_late = time.monotonic() > deadline
            for connection in [each for each in self._charges if is_late or not each.is_busy]:
                self._dismiss(connection)
            await asyncio.sleep(0.02)

    def _next_to_give_way(self, needy: Connection, need: int, *, of_memory: bool) -> Connection | None:
        """The oldest connection of a caller that ranks before the needy one's, or else a stalled one of its own."""

        def rank(group: list[Connection]) -> tuple[bool, int]:
            """Untrusted callers go first, and then those that use the most."""
            return not group[0].is_trusted, use(group)

        def use(group: list[Connection]) -> int:
            return sum(map(self._charges.__getitem__, group)) if of_memory else len(group)

        by_caller: defaultdict[int | str, list[Connection]] = defaultdict(list)
        for connection in self._charges:
            by_caller[connection.caller.key].append(connection)
        own = by_caller.pop(needy.caller.key, [])
        own_rank = not needy.is_trusted, need + use(own)
        ahead = sorted((group for group in by_caller.values() if rank(group) > own_rank), key=rank)
        for group in [*reversed(ahead), own]:
            # Hanging up on a mail server's quiet session would let its mail through unscanned.
            has_grace = not of_memory and (group is own or group[0].is_trusted)
            cutoff = time.monotonic() - _STALLED_SECONDS if group is own else math.inf
            for connection in group:
                is_due = connection.kept_up_until + (connection.grace if has_grace else 0) < cutoff
                if is_due and connection is not needy and (self._charges[connection] or not of_memory):
                    return connection
        return None

    def _dismiss(self, connection: Connection) -> None:
        connection.dismiss()
        connection.leave()
        self.remove(connection)  # Even if work on it has begun.
        self.linger(connection.link)


def _note_turned_away(connection: Connection) -> None:
    # Any other caller is refused only for having the most, and must not get the node taken out of service.
    if connection.is_trusted:
        metrics.note_turned_away()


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
