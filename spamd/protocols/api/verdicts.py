"""Operations that give a verdict, or look up those that mail has had."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, TypeVar

import msgspec

from spamd.errors import BadInput
from spamd.filter.lookup.comparing import Choice, compare
from spamd.filter.lookup.one_message import about_entry, about_lesson, about_message
from spamd.filter.lookup.search import find
from spamd.mail.unwrapping import as_sent
from spamd.mailboxes.files import only_message
from spamd.protocols.api.call import Call, Operation
from spamd.record.searching import Query
from spamd.store.lesson import Label
from spamd.verdict import verdict_fields

Q = TypeVar("Q", bound=Query)


async def _check(call: Call) -> Any:
    return verdict_fields((await call.service.scan(call.body, call.envelope()))[0])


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
    verdicts, envelope = [], call.envelope()
    for raw in call.messages():
        verdict, _ = await call.service.scan(raw, envelope)
        verdicts.append(verdict_fields(verdict))
        await asyncio.sleep(0)  # Other clients go in between.
    return {"verdicts": verdicts}


def _query(call: Call, kind: type[Q]) -> Q:
    try:
        return msgspec.convert({name: value for name, value in call.parameters.items() if value}, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"Bad search: {error}.") from None


async def _recent(call: Call) -> Any:
    return await find(call.service, _query(call, Query), call.number("limit", 100))


async def _explain_recent(call: Call) -> Any:
    entry = await call.service.recent.entry(call.parameters.get("id", ""))
    return await about_entry(call.service, entry, call.teacher() or None)


async def _explain_lesson(call: Call) -> Any:
    if not ((wanted := call.parameters.get("id", "")).isdecimal() and len(wanted) < 19):
        raise BadInput("`id` must be the id of a lesson.")
    return await about_lesson(call.service, int(wanted))


async def _compare(call: Call) -> Any:
    return await compare(call.service, _query(call, Choice), call.number("limit", 100))


async def _learn_recent(label: Label, call: Call) -> Any:
    return await call.service.learn_recent(call.parameters.get("id", ""), label, call.teacher())


OPERATIONS = {
    "check": Operation("POST", _check),
    "explain": Operation("POST", _explain),
    "unpack": Operation("POST", _unpack, for_administrator=True),
    "bulk/check": Operation("POST", _check_many),
    "recent": Operation("GET", _recent, for_administrator=True),
    "recent/explain": Operation("GET", _explain_recent, for_administrator=True),
    "history/explain": Operation("GET", _explain_lesson, for_administrator=True),
    "compare": Operation("GET", _compare, for_administrator=True),
    "recent/learn/ham": Operation("POST", partial(_learn_recent, "ham"), for_administrator=True),
    "recent/learn/spam": Operation("POST", partial(_learn_recent, "spam"), for_administrator=True),
}
