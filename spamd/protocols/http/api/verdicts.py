"""Operations on the verdicts that mail has had."""

from functools import partial
from typing import Any

import msgspec

from spamd.protocols.http.api.call import Call, Operation
from spamd.store.lesson import Label


async def _recent(call: Call) -> Any:
    enabled = call.service.settings.recent_verdicts
    rows = call.service.recent.search(call.parameters.get("q", ""), call.number("limit", 100)) if enabled else []
    return {"enabled": enabled, "verdicts": list(map(msgspec.structs.asdict, rows))}


async def _learn_recent(label: Label, call: Call) -> Any:
    return await call.service.learn_recent(call.parameters.get("id", ""), label, call.teacher())


OPERATIONS = {
    "recent": Operation("GET", _recent, for_administrator=True),
    "recent/learn/ham": Operation("POST", partial(_learn_recent, "ham"), for_administrator=True),
    "recent/learn/spam": Operation("POST", partial(_learn_recent, "spam"), for_administrator=True),
}
