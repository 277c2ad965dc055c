"""Put several messages in one request."""

from collections.abc import Iterable, Iterator

from spamd.mailboxes.files import Item

_BATCH_MESSAGES = 64
_BATCH_BYTES = 512 << 10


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


def packed(batch: list[Item]) -> tuple[bytes, str]:
    """A request's body and its `sizes`. Unreadable items are left out."""
    raws = [item.raw for item in batch if item.raw]
    return b"".join(raws), ",".join(str(len(raw)) for raw in raws)
