"""When the last sweep ended and what it found: in the metrics, and in a file so that a restart keeps it."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from spamd.private_files import replacing
from spamd.telemetry import metrics

_Count = Annotated[int, Meta(ge=0, lt=1 << 40)]


class LastSweep(Struct, frozen=True):
    mailboxes: _Count
    failed: _Count  # Mailboxes that could not be swept.
    ham: _Count
    spam: _Count
    sent: _Count
    unreadable: _Count
    time: _Count = 0


def current() -> LastSweep | None:
    if not (time := int(metrics.last_sweep.value())):
        return None
    swept, failed = (int(metrics.sweep_mailboxes.value(state)) for state in ("swept", "failed"))
    ham, spam, sent, unreadable = (int(metrics.sweep_messages.value(kind)) for kind in metrics.SWEPT)
    return LastSweep(swept, failed, ham, spam, sent, unreadable, time)


def save(state_dir: str, sweep: LastSweep) -> None:
    with replacing(_file(state_dir)) as draft:
        draft.write_bytes(msgspec.json.encode(sweep))


def load(state_dir: str) -> None:
    with suppress(OSError, msgspec.DecodeError):
        publish(msgspec.json.decode(_file(state_dir).read_bytes(), type=LastSweep))


def publish(sweep: LastSweep) -> None:
    metrics.last_sweep.set_for_all(sweep.time)
    metrics.sweep_mailboxes.set_for_all(sweep.mailboxes, "swept")
    metrics.sweep_mailboxes.set_for_all(sweep.failed, "failed")
    for kind in metrics.SWEPT:
        metrics.sweep_messages.set_for_all(getattr(sweep, kind), kind)


def _file(state_dir: str) -> Path:
    return Path(state_dir, "last-sweep.json")
