"""Labelled mail in the order in which it arrived, with one message in memory at a time."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import IO, NamedTuple

from spamd.errors import BadInput, TryLater
from spamd.mail.headers.parsing import BOM, header_values
from spamd.mailboxes.files import Item, fit_to_teach, read_index, read_messages

_DATE_BYTES = 200


class LabelledMail(NamedTuple):
    messages: Iterator[tuple[bool, Item]]  # Each with whether it is spam. Unreadable ones are among them.
    expected: int
    undated: int = 0


class _DatedItem(NamedTuple):
    is_spam: bool
    time: int | None
    item: Item  # Without its bytes.
    spooled: tuple[int, int] | None  # Offset and length, for a message that has no file of its own.


def indexed_mail(index: str, max_bytes: int) -> LabelledMail:
    """An index is in arrival order already."""
    lines = list(read_index(index))
    _require_both({is_spam for is_spam, _ in lines}, f"{index} lists no")
    return LabelledMail(
        ((is_spam, item) for is_spam, path in lines for item in fit_to_teach(_read(path, max_bytes))), len(lines)
    )


@contextmanager
def sorted_mail(
    ham: Sequence[str], spam: Sequence[str], max_bytes: int, on_read: Callable[[int], None]
) -> Iterator[LabelledMail]:
    """Read everything once for its date, telling `on_read` of each message's bytes, then yield it in order."""
    paths = [(False, path) for path in ham] + [(True, path) for path in spam]
    _refuse_repeats([path for _, path in paths])
    sources = [(is_spam, read_messages(path, max_bytes, "spam" if is_spam else "ham")) for is_spam, path in paths]
    with tempfile.TemporaryFile(buffering=0) as spool:
        entries = []
        for is_spam, items in sources:
            for item in items:
                time = arrival_time(item.raw) if item.raw else None
                spooled = _spool(spool, item.raw) if item.raw and not os.path.isfile(item.origin) else None
                entries.append(_DatedItem(is_spam, time, item._replace(raw=None), spooled))
                on_read(item.size)
        _require_both({entry.is_spam for entry in entries}, "The paths given hold no")

        def messages() -> Iterator[tuple[bool, Item]]:
            for is_spam, _, item, spooled in _in_arrival_order(entries):
                if spooled:
                    spool.seek(spooled[0])
                    yield is_spam, item._replace(raw=spool.read(spooled[1]))
                else:
                    yield is_spam, item if item.problem else next(_read(item.origin, max_bytes))

        yield LabelledMail(
            messages(), len(entries), sum(entry.time is None and not entry.item.problem for entry in entries)
        )


def arrival_time(raw: bytes) -> int | None:
    """The top Received date is our own server's. Date is the sender's word, and spam often lies there."""
    raw = raw.removeprefix(BOM)
    stamps = [value.rpartition(b";")[2] for value in header_values(raw, "received")[:1]]
    for stamp in stamps + header_values(raw, "date")[:1]:
        with suppress(ValueError, OverflowError, IndexError):
            if parts := parsedate_tz(stamp[:_DATE_BYTES].decode("latin-1")):
                return mktime_tz(parts)
    return None


def _in_arrival_order(entries: list[_DatedItem]) -> list[_DatedItem]:
    """Where dates are missing or equal, spread each class evenly, since all ham then all spam would test nothing."""
    dated = _interleaved(_by_class([entry for entry in entries if entry.time is not None]))
    dated.sort(key=lambda entry: entry.time or 0)
    return _interleaved([dated, *_by_class([entry for entry in entries if entry.time is None])])


def _by_class(entries: list[_DatedItem]) -> list[list[_DatedItem]]:
    return [[entry for entry in entries if entry.is_spam == is_spam] for is_spam in (False, True)]


def _interleaved(groups: Iterable[list[_DatedItem]]) -> list[_DatedItem]:
    placed = [((number + 0.5) / len(group), entry) for group in groups for number, entry in enumerate(group)]
    return [entry for _, entry in sorted(placed, key=lambda pair: pair[0])]


def _read(path: str, max_bytes: int) -> Iterator[Item]:
    """A file that has gone is one unreadable message, not the end of the run."""
    try:
        return read_messages(os.path.join(os.curdir, path) if path == "-" else path, max_bytes)
    except BadInput as error:
        return iter([Item(path, None, str(error).removeprefix(f"{path}: "), 0)])


def _spool(spool: IO[bytes], raw: bytes) -> tuple[int, int]:
    try:
        place = spool.tell(), len(raw)
        while raw:
            raw = raw[spool.write(raw) :]
    except OSError as error:
        raise TryLater(
            f"Cannot sort mail in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with room for a copy of the mboxes."
        ) from None
    return place


def _refuse_repeats(paths: list[str]) -> None:
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise BadInput(f"{path} is given twice. Name each mailbox once, as either ham or spam.")
        seen.add(real)


def _require_both(classes: set[bool], complaint: str) -> None:
    for is_spam, name in enumerate(("ham", "spam")):
        if is_spam not in classes:
            raise BadInput(f"{complaint} {name}. An evaluation needs both ham and spam.")
