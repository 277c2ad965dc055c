"""Ask the kernel which account is on the other end of a connection."""

import asyncio
import socket
import struct
from contextlib import suppress
from functools import cache, lru_cache
from ipaddress import ip_address

from spamd.filter.callers import Caller
from spamd.telemetry.log import log

_CREDENTIALS = struct.Struct("iII")
# sock_diag(7): a netlink header and an inet_diag_req_v2 that names one socket, answered by an inet_diag_msg.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_HEADER, _PORTS, _REST = struct.Struct("IHH8xBB2xi"), struct.Struct("!HH"), struct.Struct("!16s16s4xq")
_ANY_STATE = _ANY_COOKIE = -1
_ANSWER = struct.Struct("4xH8x2x6xH56xII")  # Its type, the far port (0 for a listener), the uid and the inode.


def peer_uid(transport: asyncio.BaseTransport) -> int:
    """On a Unix socket."""
    link = transport.get_extra_info("socket")
    uid: int = _CREDENTIALS.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))[1]
    return uid


def caller_of(transport: asyncio.BaseTransport) -> Caller:
    """A caller that has already hung up has no uid."""
    with suppress(OSError):
        theirs, ours = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        if isinstance(ours, str):
            return Caller(peer_uid(transport), "", True)
        if theirs and ours:
            if question := _question_about(theirs[0], ours[0]):
                return Caller(_owner(theirs[1], ours[1], *question), theirs[0], True)
            return Caller(None, theirs[0], False)
    return Caller(None, "unknown", False)


@lru_cache(maxsize=256)
def _question_about(*ends: str) -> tuple[bytes, bytes] | None:
    """What comes before and after the two ports, or None if the caller is not on loopback."""
    source, target = (getattr(address, "ipv4_mapped", None) or address for address in map(ip_address, ends))
    if not source.is_loopback:
        return None
    family, size = socket.AF_INET if source.version == 4 else socket.AF_INET6, _HEADER.size + _PORTS.size + _REST.size
    header = _HEADER.pack(size, _BY_FAMILY, _REQUEST, family, socket.IPPROTO_TCP, _ANY_STATE)
    return header, _REST.pack(source.packed, target.packed, _ANY_COOKIE)


def _owner(their_port: int, our_port: int, before: bytes, after: bytes) -> int | None:
    if not (kernel := _kernel()):
        return None
    kernel.send(before + _PORTS.pack(their_port, our_port) + after)
    kind, far_port, uid, inode = _ANSWER.unpack_from(kernel.recv(512).ljust(_ANSWER.size, b"\0"))
    # A socket that its owner has closed shows as root's, but has no inode.
    return uid if kind == _BY_FAMILY and far_port and inode else None


@cache
def _kernel() -> socket.socket | None:
    """Opened after the fork, so each worker has its own. The kernel answers before `send` returns."""
    try:
        return socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, _NETLINK_SOCK_DIAG)
    except OSError as error:
        remedy = "apply `spamd setup systemd` again, or list 127.0.0.1 in mail_servers.networks"
        log("accounts_unknown", cause=error.strerror, outcome="callers over TCP are guests", remedy=remedy)
        return None
