"""Group messages, so that each request to a server carries several but never too much."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def batched(items: Iterable[T], size_of: Callable[[T], int], most_items: int, most_bytes: int) -> Iterator[list[T]]:
    """An item larger than `most_bytes` gets a batch of its own."""
    batch: list[T] = []
    batch_bytes = 0
    for item in items:
        size = size_of(item)
        if batch and (len(batch) == most_items or batch_bytes + size > most_bytes):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(item)
        batch_bytes += size
    if batch:
        yield batch
