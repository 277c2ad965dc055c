"""Operations that look after the daemon, its store, and what is kept about a user."""

from collections.abc import AsyncIterator
from typing import Any

from msgspec.structs import asdict

from spamd.errors import BadInput
from spamd.filter import administration
from spamd.filter.overview import overview
from spamd.learning import requests
from spamd.learning.users import Holdings
from spamd.protocols.api.call import Call, Operation

_PATIENCE_SECONDS = 600


def _named(call: Call, parameter: str) -> tuple[str, str]:
    """The name as it would have been stored before any alias, and the user that it means today."""
    if parameter not in call.parameters:
        raise BadInput(f"Name a user in `{parameter}`.")
    name = call.parameters[parameter]
    return name.strip().lower(), call.service.judge.names.teacher(name)


def _total(stored: dict[str, Holdings]) -> dict[str, int]:
    return {field: sum(getattr(held, field) for held in stored.values()) for field in Holdings.__struct_fields__}


async def _list_users(call: Call) -> Any:
    stored = await administration.stored_names(
        call.service, _named(call, "user")[1] if "user" in call.parameters else None
    )
    user_of = call.service.judge.names.user
    return {"users": [{"name": name, "user": user_of(name), **asdict(held)} for name, held in stored.items()]}


async def _rename(call: Call) -> Any:
    service, (typed, old), (_, new) = call.service, _named(call, "old"), _named(call, "new")
    stored = await administration.stored_names(service, old)
    # A name that has since become an alias gives up only what is stored under it.
    names = ({typed} if typed in stored and typed != old else {typed, old, *stored}) - {new}
    moved = {name: held for name, held in stored.items() if name in names}
    for name in moved:
        while not await service.learner.ask(requests.RenameUser(name, new), bool, _PATIENCE_SECONDS):
            pass
    verdicts = sum([await administration.change_verdicts(service, name, new) for name in sorted(names)])
    if not (moved or verdicts):
        raise BadInput(f"{typed} already means {new}." if old == new else f"Nothing is kept under the name {typed}.")
    return {"user": new, **_total(moved), "verdicts": verdicts}


async def _erase(call: Call) -> Any:
    service, (typed, user) = call.service, _named(call, "user")
    stored = await administration.stored_names(service, user)
    for name in stored:
        await service.learner.ask(requests.EraseUser(name), type(None), _PATIENCE_SECONDS)
    verdicts = sum([await administration.change_verdicts(service, name) for name in sorted({typed, user, *stored})])
    return {"user": user, **_total(stored), "verdicts": verdicts}


async def _status(call: Call) -> Any:
    await call.service.recent.settle()
    return overview(call.service, await administration.status(call.service))


async def _backup(call: Call) -> AsyncIterator[bytes]:
    return administration.backup(call.service)


async def _verify(call: Call) -> Any:
    return {"lessons": await administration.verify(call.service)}


OPERATIONS = {
    "users": Operation("GET", _list_users, for_administrator=True),
    "users/rename": Operation("POST", _rename, for_administrator=True),
    "users/erase": Operation("POST", _erase, for_administrator=True),
    "status": Operation("GET", _status, for_administrator=True),
    "backup": Operation("GET", _backup, for_administrator=True),
    "verify": Operation("GET", _verify, for_administrator=True),
}
