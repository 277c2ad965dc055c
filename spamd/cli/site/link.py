"""Reach any listener of the daemon, as a mail server would."""

import socket
from contextlib import suppress

from spamd.cli.client import Reply
from spamd.errors import TryLater
from spamd.settings.schema import Address


def connect(address: Address | str, seconds: float) -> socket.socket:
    if isinstance(address, Address):
        return socket.create_connection(address, seconds)
    link = socket.socket(socket.AF_UNIX)
    try:
        link.settimeout(seconds)
        link.connect(address)
    except OSError:
        link.close()
        raise
    return link


def ask_spamc(address: Address | str, verb: str, message: bytes, headers: dict[str, str], seconds: float) -> bytes:
    """Return the end of a successful reply, or raise the SpamdError that its status stands for."""
    try:
        link = connect(address, seconds)
    except OSError as error:
        raise TryLater(f"Cannot connect ({error.strerror or error}).") from None
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with suppress(OSError):  # The reply says why the daemon stopped reading.
        link.sendall(f"{verb} SPAMC/1.5\r\n{head}Content-length: {len(message)}\r\n\r\n".encode() + message)
    return b"".join(Reply(link).pieces())
