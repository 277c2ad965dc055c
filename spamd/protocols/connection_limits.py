"""One listener's budget of connections and memory in one worker: who gets it, who is too slow, and a clean stop."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Protocol

from spamd.filter.service import Filter
from spamd.protocols.peers import caller_of
from spamd.telemetry import health, metrics

PIECE_BYTES = 64  # What Python spends on keeping one more piece, however short.

_ALWAYS_FITS = 8192  # For each connection, so that commands and /healthz get through when memory is short.
_LEAST_BYTES_PER_SECOND = 1000
_STALLED_SECONDS = 1
_LINGER_SECONDS = 5
_MOST_LINGERING = 100


class Client(Protocol):
    @property
    def busy(self) -> bool:
        """Whether a message is in flight, which a clean stop waits for."""

    def dismiss(self) -> None:
        """Say "try later" in the client's own protocol, if it can be said now, and close."""

    def give_way(self) -> None:
        """Free the memory, and see that the message is tried again later."""


class _Share:
    """What one caller has of the budget."""

    def __init__(self) -> None:
        self.seats: dict[Seat, None] = {}  # Oldest first.
        self.charge = 0
        self.turn = asyncio.Lock()


class Seat:
    """One connection's part of the budget."""

    held = 0
    grace = 0.0  # How much longer than others its protocol lets it be silent just now.
    share: _Share | None = None  # While it is admitted.
    _work: asyncio.Task[None] | None = None
    _is_waiting = False

    def __init__(self, limiter: "ConnectionLimiter", client: Client, transport: asyncio.Transport) -> None:
        self._limiter, self.transport, self.caller = limiter, transport, caller_of(transport)
        self.kept_up_until = time.monotonic()
        self.is_admitted = limiter.admit(self, client)

    @property
    def is_trusted(self) -> bool:
        return self._limiter.service.callers.is_trusted(self.caller)

    @property
    def charge(self) -> int:
        return max(0, self.held - _ALWAYS_FITS)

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
        is_charged = total > _ALWAYS_FITS or self.held > _ALWAYS_FITS
        if is_charged and not self._limiter.charge(self, max(0, total - _ALWAYS_FITS) - self.charge):
            return False
        self.held = total
        return True

    @asynccontextmanager
    async def turn(self, *, at_once: bool) -> AsyncIterator[None]:
        """Unless it is `at_once`, a caller is served on one connection at a time, and others go in between."""
        if at_once or not self.share:
            self.stop_clock()
            yield
        else:
            self._is_waiting = True
            async with self.share.turn:
                await asyncio.sleep(0)
                self._is_waiting = False
                self.stop_clock()
                yield
        self.start_clock()

    def work_on(self, work: Callable[[], Awaitable[None]], *, at_once: bool) -> None:
        async def in_turn() -> None:
            async with self.turn(at_once=at_once):
                await work()

        self._is_waiting = not at_once
        if at_once:
            self.stop_clock()
        self._work = asyncio.get_running_loop().create_task(in_turn())

    def leave(self) -> None:
        """Work that has begun keeps its memory in use, even if the client has gone."""
        work, self._work = self._work, None
        if work and not work.done() and not self._is_waiting:
            work.add_done_callback(lambda _: self.leave())
            return
        if work:
            work.cancel()
        self.hold(0)
        self._limiter.remove(self)

    def see_off(self) -> None:
        """Leave, but give the client a little time to read our last words."""
        self.leave()
        self._limiter.linger(self.transport)


class ConnectionLimiter:
    """When the budget is spent, the caller that has most of it gives way to the others."""

    def __init__(self, service: Filter, interface: str, descriptors: int) -> None:
        self.service, self._interface = service, interface
        self._most_lingering = min(_MOST_LINGERING, descriptors // 4)
        self._most_open = descriptors - self._most_lingering
        self._clients: dict[Seat, Client] = {}
        self._shares: dict[int | str, _Share] = {}
        self._lingering: deque[tuple[float, asyncio.Transport]] = deque()
        self._buffered = 0

    def admit(self, seat: Seat, client: Client) -> bool:
        if len(self._clients) >= min(self.service.settings.limits.connections, self._most_open):
            metrics.refusals.add("connections")
            if not (other := self._next_to_give_way(seat, 1, of_memory=False)):
                if self._interface != "http":  # What it came for is not known, and is seldom mail.
                    self._note_turned_away(seat)
                self.linger(seat.transport)
                return False
            self._dismiss(other)
        share = seat.share = self._shares[seat.caller.key] = self._shares.get(seat.caller.key) or _Share()
        share.seats[seat], self._clients[seat] = None, client
        return True

    def remove(self, seat: Seat) -> None:
        if share := seat.share:
            seat.share = None
            del share.seats[seat], self._clients[seat]
            if not share.seats:
                del self._shares[seat.caller.key]

    def charge(self, seat: Seat, more: int) -> bool:
        """One message always fits."""
        if not seat.share:
            return more <= 0
        most = self.service.settings.limits.buffered_bytes
        while more > 0 and self._buffered + more > most and self._buffered > seat.charge:
            metrics.refusals.add("busy")
            if not (other := self._next_to_give_way(seat, more, of_memory=True)):
                self._note_turned_away(seat)
                return False
            self._clients[other].give_way()
            other.hold(0)
        self._buffered += more
        seat.share.charge += more
        return True

    def linger(self, transport: asyncio.Transport) -> None:
        self._lingering.append((time.monotonic() + _LINGER_SECONDS, transport))
        if len(self._lingering) > self._most_lingering:
            self._lingering.popleft()[1].abort()

    def dismiss_late(self) -> None:
        """Called every second, which is far cheaper than a timer for each connection."""
        now = time.monotonic()
        cutoff = now - self.service.settings.limits.idle_seconds
        for seat in [seat for seat in self._clients if seat.kept_up_until + seat.grace < cutoff]:
            metrics.refusals.add("timeout")
            self._dismiss(seat)
        while self._lingering and self._lingering[0][0] < now:
            self._lingering.popleft()[1].abort()

    async def drain(self, seconds: float) -> None:
        """Close each connection once it has no message in flight, and the rest after `seconds`."""
        deadline = time.monotonic() + seconds
        while self._clients:
            late = time.monotonic() > deadline
            for seat in [seat for seat, client in self._clients.items() if late or not client.busy]:
                self._dismiss(seat)
            await asyncio.sleep(0.02)

    def _next_to_give_way(self, needy: Seat, need: int, *, of_memory: bool) -> Seat | None:
        """The oldest connection of a caller with a worse claim than the needy one's, or a stalled one of its own."""

        def use(share: _Share) -> int:
            return share.charge if of_memory else len(share.seats)

        def greed(share: _Share) -> tuple[bool, int]:
            return not next(iter(share.seats)).is_trusted, use(share)

        own, stalled = self._shares.get(needy.caller.key), time.monotonic() - _STALLED_SECONDS
        own_greed = not needy.is_trusted, need + (use(own) if own else 0)
        greedier = sorted((share for share in self._shares.values() if greed(share) > own_greed), key=greed)
        for share in [*reversed(greedier), *([own] if own else [])]:
            # Hanging up on a mail server's quiet session would let its mail through unscanned.
            has_grace = not of_memory and (share is own or not greed(share)[0])
            cutoff = stalled if share is own else math.inf
            for seat in share.seats:
                is_due = seat.kept_up_until + (seat.grace if has_grace else 0) < cutoff
                if is_due and seat is not needy and (seat.charge or not of_memory):
                    return seat
        return None

    def _note_turned_away(self, seat: Seat) -> None:
        # Any other caller is refused only for having the most, and must not get the node taken out of service.
        if seat.is_trusted:
            health.note_turned_away()

    def _dismiss(self, seat: Seat) -> None:
        self._clients[seat].dismiss()
        seat.see_off()
        seat.hold(0)  # Even if work on it has begun.
        self.remove(seat)
