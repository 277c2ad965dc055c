"""Operations that `spamd sweep` calls."""

import asyncio
import time
from functools import partial
from typing import Any, TypeVar

import msgspec

from spamd.errors import BadInput, TryLater
from spamd.filter.teaching import sweeping
from spamd.protocols.http.api.call import Call, Operation
from spamd.store.lesson import Label
from spamd.telemetry import last_sweep
from spamd.telemetry.log import log

T = TypeVar("T")


def _decoded(call: Call, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(call.body, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadInput(f"Bad body: {error}.") from None


async def _begin(call: Call) -> Any:
    return await sweeping.terms(call.service, _decoded(call, list[str]))


async def _observe(label: Label | None, call: Call) -> Any:
    name, moves_only = call.parameters.get("user", ""), bool(call.number("moves_only", 0))
    return await sweeping.observe(call.service, call.messages(), label, name, moves_only=moves_only)


async def _end(call: Call) -> Any:
    sweep = msgspec.structs.replace(_decoded(call, last_sweep.LastSweep), time=int(time.time()))
    try:
        await asyncio.to_thread(last_sweep.save, call.service.settings.state_dir, sweep)
    except OSError as error:
        raise TryLater(f"The sweep's lessons are stored, but its time could not be: {error.strerror}.") from None
    last_sweep.publish(sweep)
    log("sweep", **{name: value for name, value in msgspec.structs.asdict(sweep).items() if name != "time"})
    return sweep


OPERATIONS = {
    "sweep/begin": Operation("POST", _begin, for_administrator=True),
    "sweep/ham": Operation("POST", partial(_observe, "ham"), for_administrator=True),
    "sweep/spam": Operation("POST", partial(_observe, "spam"), for_administrator=True),
    "sweep/sent": Operation("POST", partial(_observe, None), for_administrator=True),
    "sweep/end": Operation("POST", _end, for_administrator=True),
}
