"""Operations on the verdicts that mail has had."""

from functools import partial
from typing import Any

import msgspec

from spamd.errors import BadInput
from spamd.filter.lookup.comparing import compare
from spamd.filter.lookup.one_message import about_entry, about_lesson
from spamd.filter.lookup.search import find
from spamd.protocols.http.api.call import Call, Operation
from spamd.record.searching import Query
from spamd.store.lesson import Label


def _query(call: Call) -> Query:
    try:
        return msgspec.convert({name: value for name, value in call.parameters.items() if value}, Query, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"Bad search: {error}.") from None


async def _recent(call: Call) -> Any:
    return await find(call.service, _query(call), call.number("limit", 100))


async def _explain_recent(call: Call) -> Any:
    entry = await call.service.recent.entry(call.parameters.get("id", ""))
    return await about_entry(call.service, entry, call.teacher() or None)


async def _explain_lesson(call: Call) -> Any:
    if not ((wanted := call.parameters.get("id", "")).isdecimal() and len(wanted) < 19):
        raise BadInput("`id` must be the id of a lesson.")
    return await about_lesson(call.service, int(wanted))


async def _compare(call: Call) -> Any:
    name, only = call.parameters.get("filter", ""), call.parameters.get("outcome", "")
    return await compare(call.service, _query(call), name, only, call.number("limit", 100))


async def _learn_recent(label: Label, call: Call) -> Any:
    return await call.service.learn_recent(call.parameters.get("id", ""), label, call.teacher())


OPERATIONS = {
    "recent": Operation("GET", _recent, for_administrator=True),
    "recent/explain": Operation("GET", _explain_recent, for_administrator=True),
    "history/explain": Operation("GET", _explain_lesson, for_administrator=True),
    "compare": Operation("GET", _compare, for_administrator=True),
    "recent/learn/ham": Operation("POST", partial(_learn_recent, "ham"), for_administrator=True),
    "recent/learn/spam": Operation("POST", partial(_learn_recent, "spam"), for_administrator=True),
}
