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


class _Queue:
    """Requests that arrive in one turn of the event loop, or during a commit, are answered together."""

    def __init__(self, learner: Learner, ended: asyncio.Future[None]) -> None:
        self._learner, self._ended = learner, ended
        self._waiting: deque[tuple[asyncio.WriteTransport, int, Request]] = deque()

    def add(self, transport: asyncio.WriteTransport, number: int, request: Request) -> None:
        if not self._waiting:
            self._ended.get_loop().call_soon(self._answer_next_batch)
        self._waiting.append((transport, number, request))

    def _answer_next_batch(self) -> None:
        if self._ended.done():
            return
        try:
            self._answer()
        except Exception as fault:  # Its memory may now be wrong, so the learner is replaced.
            self._ended.set_exception(fault)
        if self._waiting:
            self._ended.get_loop().call_soon(self._answer_next_batch)

    def _answer(self) -> None:
        batch, lessons = [], 0
        while self._waiting and lessons < _LESSONS_PER_COMMIT:
            batch.append(self._waiting.popleft())
            lessons += len(request.samples) if isinstance(request := batch[-1][2], Learn) else 1
        results = self._learner.answer([request for _, _, request in batch])
        for (transport, number, _), result in zip(batch, results, strict=True):
            if not transport.is_closing():
                failed = isinstance(result, SpamdError)
                transport.write(frame((number, type(result).__name__, str(result)) if failed else (number, "", result)))


class _WorkerConnection(asyncio.Protocol):
    def __init__(self, queue: _Queue) -> None:
        self._queue, self._buffer = queue, bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if peer_uid(transport) != os.geteuid():  # The socket has no path, so no file mode guards it.
            self._transport.abort()

    def data_received(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._buffer += data
            for payload in take_frames(self._buffer):
                self._queue.add(self._transport, *_decode(payload))


async def run(shared: Shared, slot: int) -> None:
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[None] = loop.create_future()
    gc.disable()  # Loading makes a great many objects and no garbage.
    learner = Learner(shared.settings, shared.memory)
    gc.freeze()
    gc.enable()
    os.nice(_NICENESS)
    shared.heartbeat(LEARNER)

    def reload() -> None:
        learner.writer.cap = shared.reload().feedback.lessons_per_class

    def stop() -> None:
        if not ended.done():
            ended.set_result(None)

    # Not SIGTERM, which a service manager may send to all at once: the workers need the learner to the last.
    loop.add_signal_handler(signal.SIGUSR1, stop)
    loop.add_signal_handler(signal.SIGHUP, reload)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1, signal.SIGHUP])
    queue = _Queue(learner, ended)
    server = await loop.create_unix_server(lambda: _WorkerConnection(queue), sock=shared.learner_socket)
    while not ended.done():
        learner.tick()
        shared.heartbeat(slot)
        await asyncio.wait([ended], timeout=_TICK_SECONDS)
    ended.result()
    server.close()
    learner.close()
