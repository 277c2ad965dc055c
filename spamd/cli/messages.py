"""Send a stream of messages to the daemon: one by itself, or several in batches."""

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from spamd.cli.output import warn
from spamd.mailboxes.files import Item, read_messages
from spamd.mailboxes.walking import Purpose, walk
from spamd.protocols.client import Client, Reply, batches, packed
from spamd.wording import printable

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
    for batch in batches(items, client.settings.max_message_bytes):
        body, sizes = packed(batch)
        reply = client.send(f"bulk/{operation}", body, sizes=sizes, user=user) if body else None
        in_flight.append(([item._replace(raw=None) for item in batch], reply))
        if len(in_flight) == _IN_FLIGHT:
            yield from _paired(*in_flight.popleft())
    while in_flight:
        yield from _paired(*in_flight.popleft())


def _paired(batch: list[Item], reply: Reply | None) -> Iterator[tuple[Item, Answer]]:
    result = reply.json() if reply else {}
    lessons = zip_longest(result.get("outcomes", ()), result.get("personal", ()), fillvalue=False)
    results = chain(result.get("verdicts", ()), ({"outcome": each, "personal": own} for each, own in lessons))
    for item in batch:
        yield item, {} if item.problem else next(results)
