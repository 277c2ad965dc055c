"""Operations that give a verdict."""

from typing import Any

from spamd.filter.inquiries import about_message
from spamd.filter.verdict import verdict_fields
from spamd.protocols.http.api.call import Call, Operation


async def _check(call: Call) -> Any:
    return verdict_fields(await call.service.scan(call.body, call.envelope()))


async def _explain(call: Call) -> Any:
    return await about_message(call.service, call.body, call.envelope(), for_administrator=call.caller is None)


async def _check_many(call: Call) -> Any:
    return {"verdicts": list(map(verdict_fields, await call.service.scan_batch(call.messages(), call.envelope())))}


OPERATIONS = {
    "check": Operation("POST", _check),
    "explain": Operation("POST", _explain),
    "bulk/check": Operation("POST", _check_many),
}
