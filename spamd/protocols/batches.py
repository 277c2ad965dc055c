"""Put several messages in one request."""

from collections.abc import Iterable, Iterator

from spamd.mailboxes.batching import batched
from spamd.mailboxes.files import Item

_BATCH_MESSAGES = 64
_BATCH_BYTES = 512 << 10


def batches(items: Iterable[Item], max_bytes: int) -> Iterator[list[Item]]:
    return batched(items, lambda item: len(item.raw or b""), _BATCH_MESSAGES, min(_BATCH_BYTES, max_bytes))


def packed(batch: list[Item]) -> tuple[bytes, str]:
    """A request's body and its `sizes`. Unreadable items are left out."""
    raws = [item.raw for item in batch if item.raw]
    return b"".join(raws), ",".join(str(len(raw)) for raw in raws)
