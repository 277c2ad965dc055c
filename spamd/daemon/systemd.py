"""Tell systemd how the daemon is doing. Without it, these do nothing."""

import os
import socket
from contextlib import suppress


def notify(*assignments: str) -> None:
    if path := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.settimeout(2)
            link.sendto("\n".join(assignments).encode(), "\0" + path[1:] if path[0] == "@" else path)


def pat_watchdog() -> None:
    if os.environ.get("WATCHDOG_USEC") and os.environ.get("WATCHDOG_PID") in (None, str(os.getpid())):
        notify("WATCHDOG=1")
