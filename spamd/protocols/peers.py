"""Ask the kernel which account is on the other end of a connection."""

import asyncio
import os
import socket
import struct
from functools import lru_cache
from ipaddress import ip_address

from spamd.filter.callers import Caller
from spamd.telemetry.log import log

_CREDENTIALS = struct.Struct("iII")
# sock_diag(7): a netlink header and an inet_diag_req_v2 that names one socket, answered by an inet_diag_msg.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_HEADER, _ENDS = struct.Struct("IHH8xBB2xi"), struct.Struct("!HH16s16s4xq")
_ANY_STATE = _ANY_COOKIE = -1
_ANSWER = struct.Struct("4xH8x2x6xH56xII")  # Its type, the far port (0 for a listener), the uid and the inode.


def peer_uid(transport: asyncio.BaseTransport) -> int:
    """On a Unix socket."""
    link = transport.get_extra_info("socket")
    uid: int = _CREDENTIALS.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))[1]
    return uid


def caller_of(transport: asyncio.BaseTransport) -> Caller:
    """A caller that has already hung up has no uid."""
    try:
        theirs, ours = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        if isinstance(ours, str):
            return Caller(peer_uid(transport), "", True)
        if not (theirs and ours):
            return Caller(None, "unknown", False)
        if not _parsed(theirs[0])[1]:
            return Caller(None, theirs[0], False)
        return Caller(_owner(theirs, ours), theirs[0], True)
    except OSError:
        return Caller(None, "unknown", False)


@lru_cache(maxsize=256)
def _parsed(text: str) -> tuple[bytes, bool]:
    """The address in binary, and whether it is loopback."""
    address = ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.packed, address.is_loopback


def _owner(theirs: tuple[str, int], ours: tuple[str, int]) -> int | None:
    if not (kernel := _kernel(os.getpid())):
        return None
    source, target = _parsed(theirs[0])[0], _parsed(ours[0])[0]
    family = socket.AF_INET if len(source) == 4 else socket.AF_INET6
    header = _HEADER.pack(_HEADER.size + _ENDS.size, _BY_FAMILY, _REQUEST, family, socket.IPPROTO_TCP, _ANY_STATE)
    kernel.send(header + _ENDS.pack(theirs[1], ours[1], source, target, _ANY_COOKIE))
    kind, far_port, uid, inode = _ANSWER.unpack_from(kernel.recv(512).ljust(_ANSWER.size, b"\0"))
    # A socket that its owner has closed shows as root's, but has no inode.
    return uid if kind == _BY_FAMILY and far_port and inode else None


@lru_cache(maxsize=1)
def _kernel(pid: int) -> socket.socket | None:
    """One for each process, or answers would go astray. The kernel answers before `send` returns."""
    try:
        return socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, _NETLINK_SOCK_DIAG)
    except OSError as error:
        remedy = "apply `spamd setup systemd` again, or list 127.0.0.1 in mail_servers.networks"
        log("accounts_unknown", cause=error.strerror, outcome="callers over TCP are guests", remedy=remedy)
        return None
