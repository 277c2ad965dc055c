"""Operations that give a verdict."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from spamd.filter.lookup.one_message import about_message
from spamd.filter.verdict import verdict_fields
from spamd.mail.pasted import as_sent
from spamd.mailboxes.files import only_message
from spamd.protocols.http.api.call import Call, Operation


async def _check(call: Call) -> Any:
    return verdict_fields(await call.service.scan(call.body, call.envelope()))


async def _explain(call: Call) -> Any:
    return await about_message(call.service, call.body, call.envelope(), for_administrator=call.caller is None)


async def _unpack(call: Call) -> AsyncIterator[bytes]:
    """What the console was given, as the bytes of one message, so that it explains and teaches the real thing."""

    def unpacked() -> bytes:
        raw = only_message(call.body, call.service.settings.max_message_bytes)
        return as_sent(raw) if call.parameters.get("pasted") else raw

    async def pieces(raw: bytes) -> AsyncIterator[bytes]:
        yield raw

    return pieces(await asyncio.to_thread(unpacked))


async def _check_many(call: Call) -> Any:
    return {"verdicts": list(map(verdict_fields, await call.service.scan_batch(call.messages(), call.envelope())))}


OPERATIONS = {
    "check": Operation("POST", _check),
    "explain": Operation("POST", _explain),
    "unpack": Operation("POST", _unpack, for_administrator=True),
    "bulk/check": Operation("POST", _check_many),
}
