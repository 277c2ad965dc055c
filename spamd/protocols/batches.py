"""Send many messages quickly: several to a request, and several requests in flight."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TypeVar

from spamd.mailboxes.files import Item
from spamd.settings.schema import Settings

_BATCH_MESSAGES = 64
_BATCH_BYTES = 512 << 10
_IN_FLIGHT = 3  # Enough to keep the workers reading while the learner commits.
T = TypeVar("T")


class Pending(Protocol):
    def json(self) -> Any: ...


class AnyClient(Protocol):
    """Of the daemon on this host, or on another."""

    settings: Settings

    def call(self, operation: str, body: bytes = b"", **parameters: object) -> Any: ...

    def send(self, operation: str, body: bytes = b"", **parameters: object) -> Pending: ...


def batches(items: Iterable[Item], max_bytes: int) -> Iterator[list[Item]]:
    batch: list[Item] = []
    batch_bytes = 0
    for item in items:
        size = len(item.raw or b"")
        if batch and (len(batch) == _BATCH_MESSAGES or batch_bytes + size > min(_BATCH_BYTES, max_bytes)):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(item)
        batch_bytes += size
    if batch:
        yield batch


def send_batch(client: AnyClient, operation: str, batch: list[Item], **parameters: object) -> Pending:
    """Unreadable items are left out."""
    raws = [item.raw for item in batch if item.raw]
    return client.send(operation, b"".join(raws), sizes=",".join(str(len(raw)) for raw in raws), **parameters)


def pipelined(requests: Iterable[T]) -> Iterator[T]:
    """Yield each request, in order, once the next few have been sent too."""
    in_flight: deque[T] = deque()
    for request in requests:
        in_flight.append(request)
        if len(in_flight) == _IN_FLIGHT:
            yield in_flight.popleft()
    yield from in_flight
