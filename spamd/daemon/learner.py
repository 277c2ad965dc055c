"""The learner process: takes workers' requests, and answers each only once it is durable."""

import asyncio
import gc
import os
import signal
from collections import deque
from typing import cast

import msgspec

from spamd.daemon.shared import LEARNER, Shared
from spamd.errors import SpamdError
from spamd.learning.learner_requests import Learner
from spamd.learning.requests import Learn, Request, frame, take_frames
from spamd.protocols.peers import peer_uid

_TICK_SECONDS = 0.2
_NICENESS = 5  # On a busy machine, scans come first.
_LESSONS_PER_COMMIT = 500
_decode = msgspec.msgpack.Decoder(tuple[int, Request]).decode
_Waiting = deque[tuple[asyncio.WriteTransport, int, Request]]


class _WorkerConnection(asyncio.Protocol):
    def __init__(self, waiting: _Waiting, wake: asyncio.Event) -> None:
        self._waiting, self._wake, self._buffer = waiting, wake, bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if peer_uid(transport) != os.geteuid():  # The socket has no path, so no file mode guards it.
            self._transport.abort()

    def data_received(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._buffer += data
            self._waiting.extend((self._transport, *_decode(payload)) for payload in take_frames(self._buffer))
            self._wake.set()


def _answer(learner: Learner, waiting: _Waiting) -> None:
    batch, lessons = [], 0
    while waiting and lessons < _LESSONS_PER_COMMIT:
        batch.append(waiting.popleft())
        lessons += len(request.samples) if isinstance(request := batch[-1][2], Learn) else 1
    for (transport, number, _), result in zip(batch, learner.answer([entry[2] for entry in batch]), strict=True):
        if not transport.is_closing():
            failed = isinstance(result, SpamdError)
            transport.write(frame((number, type(result).__name__, str(result)) if failed else (number, "", result)))


async def run(shared: Shared, slot: int) -> None:
    loop, wake, stopping = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
    gc.disable()  # Loading makes a great many objects and no garbage.
    learner = Learner(shared.settings, shared.memory)
    gc.freeze()
    gc.enable()
    os.nice(_NICENESS)
    shared.beat(LEARNER)

    def reload() -> None:
        learner.writer.cap = shared.reload().feedback.lessons_per_class

    def stop() -> None:
        stopping.set()
        wake.set()

    # Not SIGTERM, which a service manager may send to all at once: the workers need the learner to the last.
    loop.add_signal_handler(signal.SIGUSR1, stop)
    loop.add_signal_handler(signal.SIGHUP, reload)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1, signal.SIGHUP])
    waiting: _Waiting = deque()
    server = await loop.create_unix_server(lambda: _WorkerConnection(waiting, wake), sock=shared.learner_socket)
    next_tick = 0.0
    while not stopping.is_set():
        if loop.time() >= next_tick:
            learner.tick()
            shared.beat(slot)
            next_tick = loop.time() + _TICK_SECONDS
            loop.call_at(next_tick + 0.005, wake.set)
        if waiting:
            _answer(learner, waiting)
            await asyncio.sleep(0)
        else:
            await wake.wait()
            wake.clear()
    server.close()
    learner.close()
