"""A worker process: serves every listener until it is told to stop, then finishes the mail in flight."""

import asyncio
import resource
import signal
import socket
import sys
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from typing import Any, cast

from spamd.daemon.shared import BACKLOG, Shared
from spamd.filter.administration import follow_other_nodes
from spamd.filter.lookup.record import Recent
from spamd.filter.service import Filter
from spamd.learning.learner_client import LearnerClient
from spamd.protocols import peers
from spamd.protocols.connections import ConnectionLimiter
from spamd.telemetry import metrics
from spamd.telemetry.log import log, log_fault

DRAIN_SECONDS = 30
_SPARE_DESCRIPTORS = 64
_MODULES = {"socket": "spamc", "lmtp": "smtp"}
Listener = Callable[[ConnectionLimiter], Callable[[], asyncio.BaseProtocol]]


def listener(interface: str) -> Listener:
    """Each protocol's server has a `listener`, and is imported only if it is switched on."""
    return cast(Listener, import_module(f"spamd.protocols.{_MODULES.get(interface, interface)}.server").listener)


def _limiters(service: Filter, interfaces: Collection[str]) -> dict[str, ConnectionLimiter]:
    """No listener may take the descriptors that the others need. SMTP and LMTP use a second for the next hop."""
    shares = len(interfaces) + len({"smtp", "lmtp"}.intersection(interfaces))
    descriptors = (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS) // shares
    return {interface: ConnectionLimiter(service, interface, descriptors) for interface in interfaces}


def _report_fault(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    if not isinstance(error, ConnectionError):
        metrics.errors.add("internal")
        if error:
            log_fault("fault", error)
        else:
            log("fault", cause=context["message"])


async def run(shared: Shared, slot: int, sockets: dict[str, socket.socket]) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    loop.set_exception_handler(_report_fault)
    loop.set_default_executor(ThreadPoolExecutor(2))
    sys.setswitchinterval(0.0003)  # A thread that reads a large message gives way to small ones at once.
    link = LearnerClient(shared.learner_socket.getsockname())
    service = Filter(shared.settings, shared.memory, link, Recent(shared.queues, slot - 1), shared.token)
    limiters = _limiters(service, sockets)
    peers.netlink()  # Now, while there are descriptors to spare.

    def reload() -> None:
        service.configure(shared.reload())

    loop.add_signal_handler(signal.SIGTERM, stopping.set)
    loop.add_signal_handler(signal.SIGHUP, reload)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM, signal.SIGHUP])
    servers: list[asyncio.Server] = []
    for interface in sorted(sockets, key="http".__eq__):  # An open HTTP port promises that the rest are serving.
        factory = listener(interface)(limiters[interface])
        # uvloop would unlink a Unix socket that `create_unix_server` gave it, though other workers still serve it.
        servers.append(await loop.create_server(factory, sock=sockets[interface], backlog=BACKLOG))
    following = loop.create_task(follow_other_nodes(service)) if slot == 1 and shared.settings.store else None
    while not stopping.is_set():
        shared.heartbeat(slot)
        for limiter in limiters.values():
            limiter.dismiss_late()
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), 1)
    if following:
        following.cancel()
    await asyncio.sleep(0.05)  # Clients that have already connected get their turn.
    for server in servers:
        server.close()
    await asyncio.sleep(0.01)  # Until the last of them are known to the limiter.
    await asyncio.gather(*(limiter.drain(DRAIN_SECONDS) for limiter in limiters.values()))
    service.recent.flush()
