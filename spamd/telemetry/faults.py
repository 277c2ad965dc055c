"""Keep a bug in one part of a scan from costing the rest, or a sender who found one could skip the scan."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from spamd.telemetry import metrics
from spamd.telemetry.log import log_fault

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")


def attempt(work: Callable[[*_Arguments], _Result], *arguments: *_Arguments, otherwise: _Result) -> _Result:
    """Return `work(*arguments)`. If that fails, count and log the fault and return `otherwise`."""
    try:
        return work(*arguments)
    except Exception as error:
        metrics.errors.add("scan")
        log_fault("scan_part_failed", error)
        return otherwise
