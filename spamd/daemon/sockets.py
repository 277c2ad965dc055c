"""Bind the listeners, once, in the supervisor. Connections then queue while a worker is replaced."""

import os
import socket
import stat
from contextlib import suppress

from msgspec.structs import asdict

from spamd.errors import ConfigError
from spamd.settings.schema import Address, Settings, parse_address

BACKLOG = 4096  # Not socket.SOMAXCONN, which is 128 in a Python built against old headers.


def bind_all(settings: Settings) -> dict[str, socket.socket]:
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
