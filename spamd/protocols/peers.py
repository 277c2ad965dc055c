"""Ask the kernel which account is on the other end of a connection."""

import asyncio
import re
import socket
import struct
from contextlib import suppress
from functools import cache, lru_cache
from ipaddress import ip_address
from pathlib import Path

from spamd.filter.access.callers import Caller
from spamd.telemetry.log import log

_CREDENTIALS = struct.Struct("iII")
# sock_diag(7): a netlink header and an inet_diag_req_v2 that names one socket, answered by an inet_diag_msg.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _ONE, _ALL = 4, 20, 0x1, 0x301
_HEADER, _ENDS = struct.Struct("IHH8xBB2xi"), struct.Struct("!HH16s16s4xq")
_ANY_STATE = _ANY_COOKIE = -1
_ANSWER = struct.Struct("4xH10x6xH56xII")  # Its type, the far port (0 for a listener), the uid and the inode.
_NO_ERROR = bytes(4)
_caller = lru_cache(maxsize=256)(Caller)


def _header(flags: int, family: int, states: int) -> bytes:
    return _HEADER.pack(_HEADER.size + _ENDS.size, _BY_FAMILY, flags, family, socket.IPPROTO_TCP, states)


# By the length of the address.
_ASK_FOR_ONE = {4: _header(_ONE, socket.AF_INET, _ANY_STATE), 16: _header(_ONE, socket.AF_INET6, _ANY_STATE)}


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
            return _caller(peer_uid(transport), "", True)
        if theirs and ours:
            ends = _loopback_ends(theirs[0], ours[0])
            return _caller(ends and _owner(theirs[1], ours[1], *ends), theirs[0], bool(ends))
    except OSError:
        pass
    return Caller(None, "unknown", False)


@lru_cache(maxsize=256)
def _loopback_ends(theirs: str, ours: str) -> tuple[bytes, bytes] | None:
    """Both addresses in binary, unless the caller is on another host."""
    source, target = (getattr(end, "ipv4_mapped", None) or end for end in map(ip_address, (theirs, ours)))
    return (source.packed, target.packed) if source.is_loopback else None


def _owner(their_port: int, our_port: int, source: bytes, target: bytes) -> int | None:
    """A socket that its owner has closed shows as root's, but has no inode."""
    if not (kernel := netlink()):
        return _listed_owner(their_port, our_port, source, target)
    kernel.send(_ASK_FOR_ONE[len(source)] + _ENDS.pack(their_port, our_port, source, target, _ANY_COOKIE))
    kind, far_port, uid, inode = _ANSWER.unpack_from(kernel.recv(512).ljust(_ANSWER.size, b"\0"))
    return uid if kind == _BY_FAMILY and far_port and inode else None


def _listed_owner(their_port: int, our_port: int, source: bytes, target: bytes) -> int | None:
    """Far slower, but without it a sandbox that forbids netlink would make a guest of the mail server."""
    theirs, ours = ("".join(f"{word:08X}" for word in memoryview(end).cast("I")) for end in (source, target))
    row = re.compile(rf"{theirs}:{their_port:04X} \w*{ours}:{our_port:04X} (?:\S+ +){{4}}(\d+) +\d+ [1-9]")
    for table in "tcp", "tcp6":
        with suppress(OSError):
            if found := row.search(Path("/proc/self/net", table).read_text()):
                return int(found[1])
    return None


@cache
def netlink() -> socket.socket | None:
    """Opened after the fork, so each worker has its own. The kernel answers before `send` returns."""
    with suppress(OSError):
        kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, _NETLINK_SOCK_DIAG)
        kernel.send(_header(_ALL, socket.AF_INET, 0) + bytes(_ENDS.size))  # No socket is in none of the states.
        if kernel.recv(512)[16:20] == _NO_ERROR:
            return kernel
    log("no_netlink", outcome="connections over loopback are slower", remedy="apply `spamd setup systemd` again")
    return None
