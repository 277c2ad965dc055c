"""What the supervisor makes before it forks, and every child inherits."""

import mmap
import os
import socket
import stat
import time
from contextlib import suppress

import msgspec
import numpy as np
from msgspec.structs import asdict

from spamd.errors import ConfigError
from spamd.learning.shared_memory import Memory, shared_array
from spamd.record.queues import NoteQueues
from spamd.settings.schema import Address, Settings, parse_address

BACKLOG = 4096  # Not socket.SOMAXCONN, which is 128 in a Python built against old headers.
LEARNER = 0  # Its slot; the workers have the following ones, and the recorder the last.
_MOST_SETTINGS_BYTES = 256 << 20  # Pages that are never written cost no memory.


class Shared:
    def __init__(self, settings: Settings, token: str) -> None:
        self.settings, self.token = settings, token
        self.memory, self.queues = Memory(), NoteQueues(settings.worker_count)
        self.heartbeats = shared_array(2 + settings.worker_count, np.float64)  # 0 until a child is serving.
        self._published = mmap.mmap(-1, _MOST_SETTINGS_BYTES)
        self._version = shared_array(2, np.int64)  # Its number, and its size or 0 while it is being written.
        # The supervisor holds this, so requests wait in its queue while a learner is replaced.
        self.learner_socket = socket.socket(socket.AF_UNIX)
        self.learner_socket.bind("")
        self.learner_socket.listen(BACKLOG)

    def heartbeat(self, slot: int) -> None:
        self.heartbeats[slot] = time.monotonic()

    def publish(self, settings: Settings) -> None:
        """Hand new settings to the children, which call `reload` when they are signalled."""
        if len(encoded := msgspec.msgpack.encode(settings)) > _MOST_SETTINGS_BYTES:
            raise ConfigError("The settings are too large to reload. Restart spamd instead.")
        self.settings, number = settings, self._version[0] + 1
        self._version[:] = number, 0
        self._published[: len(encoded)] = encoded
        self._version[1] = len(encoded)

    def reload(self) -> Settings:
        version = self._version.tolist()
        encoded = self._published[: version[1]]
        # Nothing is there if the signal came from elsewhere, or if newer settings and their signal are on the way.
        if encoded and version == self._version.tolist():
            self.settings = msgspec.msgpack.decode(encoded, type=Settings)
        return self.settings


def bind_all(settings: Settings) -> dict[str, socket.socket]:
    """The supervisor holds the listeners, so connections queue while a worker is replaced."""
    sockets = {}
    for interface, text in {"socket": settings.socket_path, **asdict(settings.listen)}.items():
        if text is None:
            continue
        try:
            address = parse_address(text)
            sockets[interface] = _bind_tcp(address, interface) if isinstance(address, Address) else _bind_unix(address)
            if interface != "http":  # The workers open that one, last.
                sockets[interface].listen(BACKLOG)
        except OSError as error:
            key = interface if interface == "socket" else f"listen.{interface}"
            raise ConfigError(
                f"Cannot listen on {text} ({error.strerror or error}). Free that address, or change `{key}`."
            ) from None
    return sockets


def close_all(sockets: dict[str, socket.socket]) -> None:
    for listener in sockets.values():
        if listener.family == socket.AF_UNIX:
            with suppress(OSError):
                os.unlink(listener.getsockname())
        listener.close()


def _bind_tcp(address: Address, interface: str) -> socket.socket:
    # By family, so that "localhost" is 127.0.0.1 rather than ::1.
    family, *_, target = min(socket.getaddrinfo(*address, type=socket.SOCK_STREAM))
    listener = socket.socket(family)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if interface == "milter":  # Its connections have no other time limit, and their peer's host may vanish.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if interface in ("spamc", "http"):  # The client speaks first, so a worker need not wake until it has.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 1)
    if interface == "spamc":  # Each reply ends with a close, so the two can share a packet.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    listener.bind(target)
    return listener


def _bind_unix(path: str) -> socket.socket:
    if os.path.exists(path) and stat.S_ISSOCK(os.stat(path).st_mode):
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(path) != 0:  # Left behind by a daemon that was killed.
                os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    os.chmod(path, 0o660)
    return listener
