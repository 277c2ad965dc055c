"""Send a stream of messages to the daemon: one by itself, or several in batches."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from spamd.cli.output import warn
from spamd.mailboxes.files import Item, read_messages
from spamd.mailboxes.walking import Purpose, walk
from spamd.protocols.spamc.client import Client, Reply
from spamd.wording import printable

_BATCH_MESSAGES = 64
_BATCH_BYTES = 512 << 10
_IN_FLIGHT = 3  # Enough to keep the workers reading while the learner commits.

Answer = dict[str, Any]


def read_paths(paths: Sequence[str], max_bytes: int, purpose: Purpose = "scan") -> Iterator[Item]:
    """Standard input by default. A missing path is refused before anything is read."""
    if not paths and sys.stdin.isatty():
        warn("Reading a message from the terminal. End it with Ctrl-D, or name a PATH instead.")
    items = chain(*[read_messages(path, max_bytes, purpose) for path in paths or ["-"]])
    say_what_is_left_out(paths, purpose)
    return items


def say_what_is_left_out(paths: Sequence[str], purpose: Purpose) -> None:
    for found in (found for path in paths for found in walk(path, purpose) if found.kind == "left out"):
        warn(f"{printable(found.path)}: left out because of its name. To read it, give it as a PATH of its own.")


def peek(items: Iterator[Item]) -> tuple[bool, Iterator[Item]]:
    """Return whether there are several, and all of them."""
    first = list(islice(items, 2))
    return len(first) > 1, chain(first, items)


def answers(client: Client, operation: str, items: Iterator[Item], user: str | None) -> Iterator[tuple[Item, Answer]]:
    """Yield each item, in order, once it is acknowledged. One that could not be read has an empty answer."""
    are_several, items = peek(items)
    if not are_several:
        for item in items:
            yield item, client.call(operation, item.raw, user=user) if item.raw else {}
        return
    in_flight: deque[tuple[list[Item], Reply | None]] = deque()
    for batch in _batches(items, min(_BATCH_BYTES, client.settings.max_message_bytes)):
        raws = [item.raw for item in batch if item.raw]
        sizes = ",".join(str(len(raw)) for raw in raws)
        reply = client.send(f"bulk/{operation}", b"".join(raws), sizes=sizes, user=user) if raws else None
        in_flight.append(([item._replace(raw=None) for item in batch], reply))
        if len(in_flight) == _IN_FLIGHT:
            yield from _paired(*in_flight.popleft())
    while in_flight:
        yield from _paired(*in_flight.popleft())


def _batches(items: Iterable[Item], most_bytes: int) -> Iterator[list[Item]]:
    batch: list[Item] = []
    batch_bytes = 0
    for item in items:
        size = len(item.raw or b"")
        if batch and (len(batch) == _BATCH_MESSAGES or batch_bytes + size > most_bytes):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(item)
        batch_bytes += size
    yield batch


def _paired(batch: list[Item], reply: Reply | None) -> Iterator[tuple[Item, Answer]]:
    result = reply.json() if reply else {}
    results = chain(result.get("verdicts", ()), ({"outcome": outcome} for outcome in result.get("outcomes", ())))
    for item in batch:
        yield item, {} if item.problem else next(results)
