"""Stream messages from files, mboxes, Maildirs and folders. Every command imports this, so it loads little."""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple, TypeVar, cast

from spamd.errors import BadInput
from spamd.mail.headers.parsing import header_end, header_values
from spamd.mail.recognising import other_format, why_not_mail
from spamd.mailboxes.compression import Damaged, inflated_pieces, is_compressed
from spamd.mailboxes.walking import Purpose, files, maildir_flags

_CHUNK_BYTES = 1 << 18
# A body may hold an unescaped "From ". A separator also has a time of day, or a lone sender, and a header after it.
_SEPARATOR = rb"\nFrom (?:[^\n]{0,300}?\d:\d\d[^\n]{0,100}|\S{0,300}[ \r]{0,9})\n(?=>From |[!-9;-~]{1,100}:)"
_SEPARATOR_BYTES = 1024
_MBOX_START = rb"(?:\xef\xbb\xbf)?\s*From (?![ \t]*:)[^\n]*\n(?=>From |[!-9;-~]{1,100}:)"
_EMLX_LENGTH = re.compile(rb"(\d{1,10}) *\r?\n(?=[!-9;-~]{1,100}:)")
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_EMLX_DELETED = 2
# Thunderbird's expunged and IMAP-deleted bits, and the flag of Dovecot and mutt.
_MBOX_DELETED = {
    "X-Mozilla-Status": rb"\w{3}[89a-fA-F]",
    "X-Mozilla-Status2": rb"\w\w[2367abefABEF]\w{5}",
    "X-Status": rb"[A-Z ]*D[A-Z ]*",
}
T = TypeVar("T")


class Item(NamedTuple):
    origin: str  # The path, or `path:N` for the Nth message of an mbox.
    raw: bytes | None
    problem: str | None  # Why `raw` is None.
    size: int  # Bytes of input consumed. They add up to `total_bytes`.
    is_deleted: bool = False  # Its mail client has yet to clear it away.

    @classmethod
    def too_large(cls, origin: str, size: int, max_bytes: int) -> "Item":
        return cls(origin, None, f"larger than the limit of {max_bytes:,} bytes", size)


def read_messages(path: str, max_bytes: int, purpose: Purpose = "scan") -> Iterator[Item]:
    """Yield every message at `path`, or on standard input for "-". Raises BadInput at once if it is missing."""
    if path == "-":
        items = _read_stream("-", cast(io.BufferedReader, sys.stdin.buffer), max_bytes, may_be_mbox=True)
    else:
        _require(path)
        items = (
            item for file, may_be_mbox in files(path, purpose) for item in _read_file(file, max_bytes, may_be_mbox)
        )
    return fit_to_teach(items) if purpose in ("ham", "spam") else items


def only_message(content: bytes, max_bytes: int) -> bytes:
    """The message in a file's bytes, read as any file is. Raises BadInput unless there is exactly one."""
    first, *more = islice(_read_stream("", io.BufferedReader(io.BytesIO(content)), max_bytes, may_be_mbox=True), 2)
    if more:
        raise BadInput("That is a mailbox of several messages. Give one, or use `spamd check` or `spamd learn` on it.")
    if problem := first.problem or why_not_mail(first.raw or b""):
        raise BadInput(f"That is {problem}.")
    return first.raw or b""


def fit_to_teach(items: Iterator[Item]) -> Iterator[Item]:
    """Leave out deleted mail, and call what is not mail unreadable."""
    for item in items:
        if not item.is_deleted:
            problem = item.raw and why_not_mail(item.raw)
            yield item._replace(raw=None, problem=problem) if problem else item


def total_bytes(path: str, purpose: Purpose = "scan") -> int:
    """Return the size on disk of what `read_messages` would read, or 0 for standard input."""
    if path == "-":
        return 0
    _require(path)
    return sum(_size(file) for file, _ in files(path, purpose))


def read_index(path: str) -> Iterator[tuple[bool, str]]:
    """Yield `(is_spam, message path)` for each `spam|ham PATH` line of a TREC index."""
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as index:
            for number, line in enumerate(index, 1):
                fields = line.strip().split(None, 1)
                if not fields:
                    continue
                if len(fields) != 2 or fields[0].lower() not in ("ham", "spam") or "\0" in line:
                    raise BadInput(
                        f"{path}, line {number}: expected 'spam PATH' or 'ham PATH', not {line.strip()[:60]!r}"
                    )
                yield fields[0].lower() == "spam", os.path.join(os.path.dirname(path), fields[1])
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error


def _require(path: str) -> None:
    try:
        os.stat(path)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error


def _size(file: str) -> int:
    try:
        return os.path.getsize(file) if os.path.isfile(file) else 0
    except OSError:
        return 0


def _read_file(path: str, max_bytes: int, may_be_mbox: bool) -> Iterator[Item]:
    is_trashed = "T" in maildir_flags(path)
    try:
        with open(path, "rb") as file:
            for item in _read_stream(path, file, max_bytes, may_be_mbox=may_be_mbox):
                yield item._replace(is_deleted=True) if is_trashed else item
    except OSError as error:
        yield Item(path, None, error.strerror or str(error), _size(path))


def _read_stream(origin: str, file: io.BufferedReader, max_bytes: int, *, may_be_mbox: bool) -> Iterator[Item]:
    start, counted = file.peek(), 0
    chunks = inflated_pieces(start, file) if is_compressed(start) else iter(lambda: file.read(_CHUNK_BYTES), b"")
    for item in _items(origin, chunks, max_bytes, may_be_mbox):
        position = file.tell() if file.seekable() else 0
        yield item._replace(size=position - counted)
        counted = position


def _items(origin: str, chunks: Iterator[bytes], max_bytes: int, may_be_mbox: bool) -> Iterator[Item]:
    try:
        start = next(chunks := _as_saved_by_a_server(chunks), b"")
        if not _EMLX_LENGTH.match(start) and (problem := other_format(start)):
            yield Item(origin, None, problem, 0)
            return
        first_line = re.match(_MBOX_START, start) if may_be_mbox else None
        rest = chain([start[first_line.end() :] if first_line else start], chunks)
        for number, (raw, is_last) in enumerate(_split(rest, max_bytes, is_mbox=bool(first_line)), 1):
            name = origin if is_last and number == 1 else f"{origin}:{number}"
            if first_line and raw.endswith((b"\n\n", b"\n\r\n")):  # The blank line belongs to the mbox.
                raw = raw[:-1].removesuffix(b"\r")
            if len(raw) > max_bytes:
                yield Item.too_large(name, 0, max_bytes)
            else:
                raw, is_deleted = (raw, _is_deleted_from_mbox(raw)) if first_line else _without_emlx_frame(raw)
                yield Item(name, raw or None, None if raw else "empty", 0, is_deleted)
    except Damaged as error:
        yield Item(origin, None, str(error), 0)


def _split(chunks: Iterator[bytes], max_bytes: int, *, is_mbox: bool) -> Iterator[tuple[bytes, bool]]:
    """Yield each message, and whether it is the last. One that is too large is cut soon after `max_bytes`."""
    held, tail = bytearray(), b""  # A separator may have begun in the tail.
    for chunk in chunks:
        *ends, tail = re.split(_SEPARATOR, tail + chunk) if is_mbox else [tail + chunk]
        for end in ends:
            yield b"".join((held, end, b"\n")), False
            held.clear()
        held += tail[:-_SEPARATOR_BYTES]
        tail = tail[-_SEPARATOR_BYTES:]
        del held[max_bytes + _SEPARATOR_BYTES :]
    yield b"".join((held, tail)), True


def _as_saved_by_a_server(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Undo UTF-16 and lone CRs."""
    chunks = chain([start := next(pieces, b"")], pieces)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return (text.encode() for text in codecs.iterdecode(chunks, "utf-16", "replace"))
    if b"\n" not in start and b"\r" in start:
        return (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks


def _is_deleted_from_mbox(raw: bytes) -> bool:
    """The mailbox's own header comes before any that a sender wrote."""
    head = raw[: header_end(raw)]
    return b"tatus" in head and any(
        re.fullmatch(flag, value) for name, flag in _MBOX_DELETED.items() for value in header_values(head, name)[:1]
    )


def _without_emlx_frame(raw: bytes) -> tuple[bytes, bool]:
    """And whether it is deleted. Apple Mail puts the length before a message, and its flags after it."""
    if not (length := _EMLX_LENGTH.match(raw)):
        return raw, False
    flags = _EMLX_FLAGS.search(raw, end := length.end() + int(length[1]))
    return raw[length.end() : end], bool(flags and int(flags[1]) & _EMLX_DELETED)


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
