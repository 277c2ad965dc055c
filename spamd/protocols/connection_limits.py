"""One listener's budget of connections and memory in one worker: who gets it, who is too slow, and a clean stop."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Protocol

from spamd.filter.callers import Caller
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


class Seat:
    """One connection's part of the budget."""

    held = 0
    grace = 0.0  # How much longer than others its protocol lets it be silent just now.
    _caller: Caller | None = None

    def __init__(self, limiter: "ConnectionLimiter", client: Client, transport: asyncio.Transport) -> None:
        self._limiter, self.transport = limiter, transport
        self.kept_up_until = time.monotonic()
        self.is_admitted = limiter.admit(self, client)

    @property
    def caller(self) -> Caller:
        self._caller = self._caller or caller_of(self.transport)
        return self._caller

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

    def leave(self, *, after: asyncio.Task[None] | None = None) -> None:
        """Work on a message keeps its memory in use, even if the client has gone."""
        if after and not after.done():
            self.stop_clock()
            after.add_done_callback(lambda _: self.leave())
        else:
            self.hold(0)
            self._limiter.clients.pop(self, None)

    def see_off(self) -> None:
        """Leave, but give the client a little time to read our last words."""
        self.leave()
        self._limiter.linger(self.transport)


class ConnectionLimiter:
    """When the budget is spent, the caller that has most of it gives way to the others."""

    def __init__(self, service: Filter, interface: str, descriptors: int) -> None:
        self._service, self._interface = service, interface
        self._most_lingering = min(_MOST_LINGERING, descriptors // 4)
        self._most_open = descriptors - self._most_lingering
        self.clients: dict[Seat, Client] = {}
        self._lingering: deque[tuple[float, asyncio.Transport]] = deque()
        self._buffered = 0

    def admit(self, seat: Seat, client: Client) -> bool:
        if len(self.clients) >= min(self._service.settings.limits.connections, self._most_open):
            metrics.refusals.add("connections")
            if not (other := self._next_to_give_way(seat, 1, lambda _: 1, with_grace=True)):
                if self._interface != "http":  # What it came for is not known, and is seldom mail.
                    self._note_turned_away(seat)
                self.linger(seat.transport)
                return False
            self._dismiss(other)
        self.clients[seat] = client
        return True

    def charge(self, seat: Seat, more: int) -> bool:
        """One message always fits."""
        if more > 0 and seat not in self.clients:
            return False
        most = self._service.settings.limits.buffered_bytes
        while more > 0 and self._buffered + more > most and self._buffered > seat.charge:
            metrics.refusals.add("busy")
            if not (other := self._next_to_give_way(seat, more, lambda each: each.charge, with_grace=False)):
                self._note_turned_away(seat)
                return False
            self.clients[other].give_way()
            other.hold(0)
        self._buffered += more
        return True

    def linger(self, transport: asyncio.Transport) -> None:
        self._lingering.append((time.monotonic() + _LINGER_SECONDS, transport))
        if len(self._lingering) > self._most_lingering:
            self._lingering.popleft()[1].abort()

    def dismiss_late(self) -> None:
        """Called every second, which is far cheaper than a timer for each connection."""
        now = time.monotonic()
        cutoff = now - self._service.settings.limits.idle_seconds
        for seat in [seat for seat in self.clients if seat.kept_up_until + seat.grace < cutoff]:
            metrics.refusals.add("timeout")
            self._dismiss(seat)
        while self._lingering and self._lingering[0][0] < now:
            self._lingering.popleft()[1].abort()

    async def drain(self, seconds: float) -> None:
        """Close each connection once it has no message in flight, and the rest after `seconds`."""
        deadline = time.monotonic() + seconds
        while self.clients:
            late = time.monotonic() > deadline
            for seat in [seat for seat, client in self.clients.items() if late or not client.busy]:
                self._dismiss(seat)
            await asyncio.sleep(0.02)

    def _next_to_give_way(self, needy: Seat, need: int, use: Callable[[Seat], int], *, with_grace: bool) -> Seat | None:
        """The slowest connection of a caller with a worse claim than the needy one's, or a stalled one of its own."""
        callers = {seat: seat.caller for seat in self.clients if use(seat)}
        shares = Counter({needy.caller.key: need})
        for seat, caller in callers.items():
            shares[caller.key] += use(seat)
        is_trusted = self._service.callers.is_trusted
        greed = {caller: (not is_trusted(caller), shares[caller.key]) for caller in {needy.caller, *callers.values()}}
        stalled = time.monotonic() - _STALLED_SECONDS
        candidates = [
            seat
            for seat, caller in callers.items()
            if seat is not needy
            and seat.kept_up_until != math.inf
            and (
                seat.kept_up_until + (seat.grace if with_grace else 0) < stalled
                if caller.key == needy.caller.key
                # Hanging up on a mail server's quiet session would let its mail through unscanned.
                else greed[caller] > greed[needy.caller] and not (with_grace and seat.grace and is_trusted(caller))
            )
        ]
        return max(candidates, key=lambda seat: (greed[callers[seat]], -seat.kept_up_until), default=None)

    def _note_turned_away(self, seat: Seat) -> None:
        # Any other caller is refused only for having the most, and must not get the node taken out of service.
        if self._service.callers.is_trusted(seat.caller):
            health.note_turned_away()

    def _dismiss(self, seat: Seat) -> None:
        self.clients[seat].dismiss()
        seat.see_off()
