"""Accepts on spamc's TCP port, and answers a scan that has arrived whole without involving the event loop.

Setting up and tearing down a transport costs an eighth of a scan. Any other request gets an ordinary connection.
"""

import asyncio
import socket
from functools import partial

from spamd.errors import BadInput
from spamd.filter.service import Filter
from spamd.protocols import spamc_wire as wire
from spamd.protocols.connection import spawn
from spamd.protocols.gate import Gate
from spamd.protocols.spamc import SpamcConnection
from spamd.telemetry import metrics

_VERBS = (b"CHECK", b"SYMBOLS", b"PROCESS", b"HEADERS")
_READ_BYTES = 1 << 18
_PAUSE_SECONDS = 0.1
_DONT_WAIT = int(socket.MSG_DONTWAIT)


class ExpressServer:
    def __init__(self, service: Filter, gate: Gate, listener: socket.socket) -> None:
        self._service, self._gate, self._listener = service, gate, listener
        self._family, self._type = int(listener.family), int(listener.type)
        self._loop, self._buffer = asyncio.get_running_loop(), memoryview(bytearray(_READ_BYTES))
        listener.setblocking(False)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 1)  # Wake us when there is something to read.
        self._resuming = self._loop.call_soon(self._loop.add_reader, listener, self._accept)

    def close(self) -> None:
        self._resuming.cancel()
        self._loop.remove_reader(self._listener)

    def _accept(self) -> None:
        """One at a time, so that longer requests get their turn."""
        try:
            descriptor, _ = self._listener._accept()  # type: ignore[attr-defined]  # `accept` adds 10 µs of Python.
        except (BlockingIOError, ConnectionError):
            pass
        except OSError:  # Out of descriptors. The clients wait in the kernel's queue.
            metrics.refusals.add("connections")
            self._loop.remove_reader(self._listener)
            self._resuming = self._loop.call_later(_PAUSE_SECONDS, self._loop.add_reader, self._listener, self._accept)
        else:
            self._serve(socket.SocketType(self._family, self._type, 0, descriptor))

    def _serve(self, link: socket.SocketType) -> None:
        received = unsent = b""
        try:
            received = bytes(self._buffer[: link.recv_into(self._buffer, 0, _DONT_WAIT)])
            if unsent := self._answer(received):
                unsent = unsent[link.send(unsent, _DONT_WAIT) :]
                if not unsent:
                    return link.close()
        except (BlockingIOError, BadInput):
            pass
        except OSError:
            return link.close()
        connection = partial(SpamcConnection, self._service, self._gate, "spamc", received, unsent)
        return spawn(self._loop.connect_accepted_socket(connection, socket.socket(fileno=link.detach())))

    def _answer(self, received: bytes) -> bytes:
        request, service = wire.parse_head(received), self._service
        if not request or request.verb not in _VERBS or b"compress" in request.headers or self._gate.is_full:
            return b""
        raw = received[request.body_start :]
        if len(raw) != request.length or len(raw) > service.settings.max_message_bytes:
            return b""
        verdict = service.scan_now(raw, wire.envelope_of("spamc", request, raw))
        return b"".join(wire.scan_reply(request, raw, verdict, None, service.settings.policy.subject_tag))
