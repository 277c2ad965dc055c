"""One worker's open connections and buffered mail: its limits, its idle timer and its clean stop."""

import asyncio
import time
from typing import Protocol

from spamd.settings.schema import Limits
from spamd.telemetry import metrics


class Client(Protocol):
    active_at: float  # time.monotonic() when it last made progress.

    @property
    def busy(self) -> bool:
        """Whether a message is in flight, which a clean stop waits for."""

    def dismiss(self) -> None:
        """Say "try later" in the client's own protocol, if it can be said now, and close."""


class ConnectionLimiter:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._held: dict[Client, int] = {}
        self._buffered = 0

    @property
    def is_full(self) -> bool:
        return len(self._held) >= self.limits.connections

    def admit(self, client: Client) -> bool:
        """Register a new connection, unless there are too many."""
        if self.is_full:
            metrics.refusals.add("connections")
            return False
        self._held[client] = 0
        return True

    def knows(self, client: Client) -> bool:
        return client in self._held

    def hold(self, client: Client, size: int) -> bool:
        """Account for `size` more bytes buffered, unless they do not fit beside other clients' mail."""
        held = self._held.get(client)
        if held is None:
            return False
        if self._buffered + size > self.limits.buffered_bytes and self._buffered > held:
            metrics.refusals.add("busy")
            self.release(client)
            return False
        self._held[client] = held + size
        self._buffered += size
        return True

    def release(self, client: Client) -> None:
        """The client's message is done with."""
        if client in self._held:
            self._buffered -= self._held[client]
            self._held[client] = 0

    def leave(self, client: Client) -> None:
        self._buffered -= self._held.pop(client, 0)

    def dismiss_idle(self) -> None:
        """Called every second, which is far cheaper than a timer for each connection."""
        cutoff = time.monotonic() - self.limits.idle_seconds
        for client in [client for client in self._held if client.active_at < cutoff]:
            metrics.refusals.add("timeout")
            self._dismiss(client)

    async def drain(self, seconds: float) -> None:
        """Close each connection once it has no message in flight, and the rest after `seconds`."""
        deadline = time.monotonic() + seconds
        while self._held:
            late = time.monotonic() > deadline
            for client in [client for client in self._held if late or not client.busy]:
                self._dismiss(client)
            await asyncio.sleep(0.02)

    def _dismiss(self, client: Client) -> None:
        self.leave(client)
        client.dismiss()
