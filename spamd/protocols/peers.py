"""Who is at the other end of a connection, and as whom they may teach."""

import asyncio
import os
import pwd
import socket
import struct

from spamd.errors import NotAllowed
from spamd.filter.lists import Networks
from spamd.filter.service import Filter

_CREDENTIALS = struct.Struct("iII")


def peer_uid(transport: asyncio.BaseTransport) -> int | None:
    """None over TCP."""
    link = transport.get_extra_info("socket")
    if link.family != socket.AF_UNIX:
        return None
    uid: int = _CREDENTIALS.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))[1]
    return uid


def teacher_for(service: Filter, transport: asyncio.BaseTransport, named: str | None) -> str:
    names, feedback = service.judge.names, service.settings.feedback
    uid = peer_uid(transport)
    if uid is None:
        address = transport.get_extra_info("peername")[0]
        if address not in Networks(feedback.networks):
            raise NotAllowed(f"{address} may scan but not teach. Use the socket, or list it in feedback.networks.")
        return names.teacher(named or address)
    login = _login(uid)
    if uid in (0, os.geteuid()):
        return names.administrators_teacher(None if named and named.lower() == login.lower() else named)
    teacher = names.teacher(named or login)
    if teacher != names.teacher(login) and not {login, str(uid)} & set(feedback.trusted_accounts):
        raise NotAllowed(f"The account {login} may teach only as itself, unless it is in feedback.trusted_accounts.")
    return teacher


def _login(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
