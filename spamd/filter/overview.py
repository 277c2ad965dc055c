"""How the filter has done since it started, for `status` and the console."""

from typing import Any

from spamd import __version__
from spamd.filter.service import Filter
from spamd.telemetry import metrics


def overview(service: Filter) -> dict[str, Any]:
    return {"version": __version__, "healthy": service.is_healthy, "started": metrics.start_time.value()}
