"""Operations that teach, list and remove lessons, and those that `spamd sweep` calls."""

import asyncio
import time
from functools import partial
from typing import Any, TypeVar

import msgspec

from spamd.errors import BadInput, TryLater
from spamd.filter import administration
from spamd.filter.teaching import moves, sweeping
from spamd.filter.teaching.sweep_terms import Signs
from spamd.learning.history import Selection
from spamd.protocols.api.call import Call, Operation
from spamd.store.lesson import Label
from spamd.telemetry import last_sweep
from spamd.telemetry.log import log

T = TypeVar("T")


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
    source = "console" if call.parameters.get("source") == "console" else call.source
    return await call.service.learn(call.body, label, call.teacher(), source)


async def _forget(call: Call) -> Any:
    return {"outcome": (await administration.forget(call.service, [call.body], call.teacher()))[0]}


async def _learn_many(label: Label, call: Call) -> Any:
    learned = await call.service.learn_batch(call.messages(), label, call.teacher(), "import")
    return {"outcomes": [each.outcome for each in learned], "personal": [each.personal for each in learned]}


async def _forget_many(call: Call) -> Any:
    return {"outcomes": await administration.forget(call.service, call.messages(), call.teacher())}


async def _history(call: Call) -> Any:
    return await administration.history(call.service, _selection(call), call.number("limit", 100))


async def _undo(call: Call) -> Any:
    return await administration.undo(call.service, _selection(call), call.number("limit", 100))


async def _report(label: Label, call: Call) -> Any:
    """Always a user's, and answered with no score, which would show what others have taught."""
    user = call.teacher_for(call.parameters.get("user", ""))
    if target := call.parameters.get("folder"):
        return {"outcome": await moves.report(call.service, call.body, label, user, target)}
    return {"outcome": (await call.service.learn(call.body, label, user, call.source)).outcome}


def _decoded(call: Call, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(call.body, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadInput(f"Bad body: {error}.") from None


async def _begin_sweep(call: Call) -> Any:
    return await sweeping.terms(call.service, _decoded(call, list[str]))


async def _observe(label: Label | None, call: Call) -> Any:
    signs = Signs(*(bool(call.number(name, 0)) for name in Signs.__struct_fields__))
    return await sweeping.observe(call.service, call.messages(), label, call.parameters.get("user", ""), signs)


async def _note_folders(call: Call) -> Any:
    user = call.service.judge.names.teacher(call.parameters.get("user", ""))
    return await moves.note_good_folders(call.service, user, _decoded(call, list[str]))


async def _end_sweep(call: Call) -> Any:
    sweep = msgspec.structs.replace(_decoded(call, last_sweep.LastSweep), time=int(time.time()))
    try:
        await asyncio.to_thread(last_sweep.save, call.service.settings.state_dir, sweep)
    except OSError as error:
        raise TryLater(f"The sweep's lessons are stored, but its time could not be: {error.strerror}.") from None
    last_sweep.publish(sweep)
    log("sweep", **{name: value for name, value in msgspec.structs.asdict(sweep).items() if name != "time"})
    return sweep


OPERATIONS = {
    "learn/ham": Operation("POST", partial(_learn, "ham")),
    "learn/spam": Operation("POST", partial(_learn, "spam")),
    "forget": Operation("POST", _forget),
    "bulk/learn/ham": Operation("POST", partial(_learn_many, "ham")),
    "bulk/learn/spam": Operation("POST", partial(_learn_many, "spam")),
    "bulk/forget": Operation("POST", _forget_many),
    "history": Operation("GET", _history, for_administrator=True),
    "undo": Operation("POST", _undo, for_administrator=True),
    "report/ham": Operation("POST", partial(_report, "ham"), takes_secret=True),
    "report/spam": Operation("POST", partial(_report, "spam"), takes_secret=True),
    "sweep/begin": Operation("POST", _begin_sweep, for_administrator=True, takes_secret=True),
    "sweep/ham": Operation("POST", partial(_observe, "ham"), for_administrator=True, takes_secret=True),
    "sweep/spam": Operation("POST", partial(_observe, "spam"), for_administrator=True, takes_secret=True),
    "sweep/sent": Operation("POST", partial(_observe, None), for_administrator=True, takes_secret=True),
    "sweep/folders": Operation("POST", _note_folders, for_administrator=True, takes_secret=True),
    "sweep/end": Operation("POST", _end_sweep, for_administrator=True, takes_secret=True),
}
