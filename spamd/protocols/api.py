"""The operations behind /v1/ over HTTP and behind CALL on the socket, which the command line uses."""

import hmac
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

import msgspec

from spamd.errors import BadInput, NotAllowed, SpamdError, TooLarge
from spamd.filter.overview import overview
from spamd.filter.service import Filter
from spamd.filter.verdict import Envelope, Verdict
from spamd.store.reports import Label, Selection
from spamd.telemetry import metrics
from spamd.telemetry.log import log_fault

_MOST_IN_BULK = 500
_REFUSAL_CAUSES = {401: "not_allowed", 403: "not_allowed", 413: "too_large"}
_MOST_LISTED = 1_000_000


class Call(NamedTuple):
    service: Filter
    interface: str
    source: str  # Recorded with lessons.
    parameters: Mapping[str, str]
    body: bytes
    teacher: Callable[[str | None], str]  # Maps the `user` parameter, or raises NotAllowed.


class Operation(NamedTuple):
    method: Literal["GET", "POST"]
    perform: Callable[[Call], Awaitable[Any]]  # Gives a value for JSON, or an iterator of a file's bytes.
    for_administrator: bool = False  # Needs the token on the socket too.


def has_token(service: Filter, given: str) -> bool:
    return hmac.compare_digest(given.strip().encode(errors="replace"), service.token.encode())


def too_large(service: Filter) -> TooLarge:
    return TooLarge(f"The message is larger than max_message_bytes ({service.settings.max_message_bytes}).")


def counted(error: Exception) -> SpamdError:
    """Account for a failed request, and return what its client may be told."""
    if not isinstance(error, SpamdError):
        metrics.errors.add("internal")
        log_fault("request_failed", error)
        return SpamdError("spamd failed on this request. Its log says where.")
    if isinstance(error, BadInput | NotAllowed):
        metrics.refusals.add(_REFUSAL_CAUSES.get(error.http_status, "malformed"))
    return error


def _verdict(verdict: Verdict) -> dict[str, Any]:
    return {"verdict": verdict.label, "score": verdict.score, "log_odds": verdict.log_odds, "rule": verdict.rule}


def _envelope(call: Call) -> Envelope:
    return Envelope(call.interface, call.parameters.get("user"))


def _teacher(call: Call) -> str:
    return call.teacher(call.parameters.get("user"))


def _number(call: Call, name: str, default: int) -> int:
    text = call.parameters.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10):
        raise BadInput(f"`{name}` must be a whole number.")
    return min(int(text), _MOST_LISTED)


def _messages(call: Call) -> list[bytes]:
    """A bulk request's body is its messages, end to end, and `sizes` lists their lengths."""
    sizes = call.parameters.get("sizes", "").split(",")
    if len(sizes) > _MOST_IN_BULK:
        raise TooLarge(f"Send at most {_MOST_IN_BULK} messages at a time.")
    if not all(size.isdecimal() and len(size) < 12 for size in sizes) or sum(map(int, sizes)) != len(call.body):
        raise BadInput("`sizes` must list the length of each message in the body, with commas between.")
    return [call.body[start:end] for start, end in pairwise(accumulate(map(int, sizes), initial=0))]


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


async def _check(call: Call) -> Any:
    return _verdict(await call.service.scan(call.body, _envelope(call)))


async def _explain(call: Call) -> Any:
    explanation = msgspec.structs.asdict(await call.service.explain(call.body, _envelope(call)))
    return explanation | _verdict(explanation["verdict"])


async def _learn(label: Label, call: Call) -> Any:
    return await call.service.learn(call.body, label, _teacher(call), call.source)


async def _forget(call: Call) -> Any:
    return {"outcome": (await call.service.forget([call.body], _teacher(call)))[0]}


async def _check_many(call: Call) -> Any:
    return {"verdicts": list(map(_verdict, await call.service.scan_batch(_messages(call), _envelope(call))))}


async def _learn_many(label: Label, call: Call) -> Any:
    return {"outcomes": await call.service.learn_batch(_messages(call), label, _teacher(call), "import")}


async def _forget_many(call: Call) -> Any:
    return {"outcomes": await call.service.forget(_messages(call), _teacher(call))}


async def _status(call: Call) -> Any:
    return msgspec.structs.asdict(await call.service.status()) | overview(call.service)


async def _history(call: Call) -> Any:
    return await call.service.history(_selection(call), _number(call, "limit", 100))


async def _undo(call: Call) -> Any:
    return await call.service.undo(_selection(call), _number(call, "limit", 100))


async def _backup(call: Call) -> AsyncIterator[bytes]:
    return call.service.backup()


async def _verify(call: Call) -> Any:
    return {"lessons": await call.service.verify()}


async def _recent(call: Call) -> Any:
    enabled = call.service.settings.recent_verdicts
    rows = call.service.recent.search(call.parameters.get("q", ""), _number(call, "limit", 100)) if enabled else []
    return {"enabled": enabled, "verdicts": list(map(msgspec.structs.asdict, rows))}


async def _learn_recent(label: Label, call: Call) -> Any:
    return await call.service.learn_recent(call.parameters.get("id", ""), label, _teacher(call))


OPERATIONS = {
    "check": Operation("POST", _check),
    "explain": Operation("POST", _explain),
    "learn/ham": Operation("POST", partial(_learn, "ham")),
    "learn/spam": Operation("POST", partial(_learn, "spam")),
    "forget": Operation("POST", _forget),
    "bulk/check": Operation("POST", _check_many),
    "bulk/learn/ham": Operation("POST", partial(_learn_many, "ham")),
    "bulk/learn/spam": Operation("POST", partial(_learn_many, "spam")),
    "bulk/forget": Operation("POST", _forget_many),
    "status": Operation("GET", _status, for_administrator=True),
    "history": Operation("GET", _history, for_administrator=True),
    "undo": Operation("POST", _undo, for_administrator=True),
    "backup": Operation("GET", _backup, for_administrator=True),
    "verify": Operation("GET", _verify, for_administrator=True),
    "recent": Operation("GET", _recent, for_administrator=True),
    "recent/learn/ham": Operation("POST", partial(_learn_recent, "ham"), for_administrator=True),
    "recent/learn/spam": Operation("POST", partial(_learn_recent, "spam"), for_administrator=True),
}
