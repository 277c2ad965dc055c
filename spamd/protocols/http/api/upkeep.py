"""Operations that look after the daemon and its store."""

from collections.abc import AsyncIterator
from typing import Any

from spamd.filter.overview import overview
from spamd.protocols.http.api.call import Call, Operation


async def _status(call: Call) -> Any:
    await call.service.recent.settle()
    return overview(call.service, await call.service.status())


async def _backup(call: Call) -> AsyncIterator[bytes]:
    return call.service.backup()


async def _verify(call: Call) -> Any:
    return {"lessons": await call.service.verify()}


OPERATIONS = {
    "status": Operation("GET", _status, for_administrator=True),
    "backup": Operation("GET", _backup, for_administrator=True),
    "verify": Operation("GET", _verify, for_administrator=True),
}
