"""Operations that give a verdict."""

from typing import Any

import msgspec

from spamd.filter.verdict import Verdict
from spamd.protocols.http.api.call import Call, Operation


def _verdict(verdict: Verdict) -> dict[str, Any]:
    return {
        "verdict": verdict.label,
        "score": verdict.score,
        "log_odds": verdict.log_odds,
        "rule": verdict.rule,
        "required_score": verdict.required_score,
    }


async def _check(call: Call) -> Any:
    return _verdict(await call.service.scan(call.body, call.envelope()))


async def _explain(call: Call) -> Any:
    explanation = msgspec.structs.asdict(await call.service.explain(call.body, call.envelope()))
    return explanation | _verdict(explanation["verdict"])


async def _check_many(call: Call) -> Any:
    return {"verdicts": list(map(_verdict, await call.service.scan_batch(call.messages(), call.envelope())))}


OPERATIONS = {
    "check": Operation("POST", _check),
    "explain": Operation("POST", _explain),
    "bulk/check": Operation("POST", _check_many),
}
