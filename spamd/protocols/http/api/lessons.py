"""Operations that teach, list and remove lessons."""

from functools import partial
from typing import Any

import msgspec

from spamd.errors import BadInput
from spamd.learning.history import Selection
from spamd.protocols.http.api.call import Call, Operation
from spamd.store.lesson import Label


def _selection(call: Call) -> Selection:
    fields: dict[str, Any] = {key: value for key, value in call.parameters.items() if key not in ("limit", "site")}
    if "ids" in fields:
        fields["ids"] = fields["ids"].split(",")
    if fields.get("user") == "":  # More likely an unset variable than a wish to undo all of the site's lessons.
        raise BadInput("`user` is empty. Name a user, or pass site=1 for the administrator's lessons.")
    if (site := call.parameters.get("site", "0").lower()) not in ("0", "false", "1", "true"):
        raise BadInput("`site` must be 1 or 0.")  # Ignoring it would select everyone's lessons.
    if site in ("1", "true"):
        if "user" in fields:
            raise BadInput("Pass `user` or `site`, not both.")
        fields["user"] = ""
    try:
        return msgspec.convert(fields, Selection, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"Bad selection: {error}.") from None


async def _learn(label: Label, call: Call) -> Any:
    return await call.service.learn(call.body, label, call.teacher(), call.source)


async def _forget(call: Call) -> Any:
    return {"outcome": (await call.service.forget([call.body], call.teacher()))[0]}


async def _learn_many(label: Label, call: Call) -> Any:
    learned = await call.service.learn_batch(call.messages(), label, call.teacher(), "import")
    return {"outcomes": [each.outcome for each in learned], "personal": [each.personal for each in learned]}


async def _forget_many(call: Call) -> Any:
    return {"outcomes": await call.service.forget(call.messages(), call.teacher())}


async def _history(call: Call) -> Any:
    return await call.service.history(_selection(call), call.number("limit", 100))


async def _undo(call: Call) -> Any:
    return await call.service.undo(_selection(call), call.number("limit", 100))


OPERATIONS = {
    "learn/ham": Operation("POST", partial(_learn, "ham")),
    "learn/spam": Operation("POST", partial(_learn, "spam")),
    "forget": Operation("POST", _forget),
    "bulk/learn/ham": Operation("POST", partial(_learn_many, "ham")),
    "bulk/learn/spam": Operation("POST", partial(_learn_many, "spam")),
    "bulk/forget": Operation("POST", _forget_many),
    "history": Operation("GET", _history, for_administrator=True),
    "undo": Operation("POST", _undo, for_administrator=True),
}
