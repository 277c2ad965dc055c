"""Stream messages from files, mboxes, Maildirs and folders. Every command imports this, so it loads little."""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO, NamedTuple, TypeVar, cast

from spamd.errors import BadInput
from spamd.mail.headers.parsing import header_end, header_values
from spamd.mail.recognising import other_format, why_not_mail
from spamd.mailboxes.compression import Damaged, inflated_pieces, is_compressed
from spamd.mailboxes.walking import Purpose, files, maildir_flags

_CHUNK_BYTES = 1 << 18
# A body may hold an unescaped "From ". A separator also has a time of day, or a lone sender, and a header after it.
_FROM_LINE = rb"From (?:[^\n]{0,300}?\d:\d\d[^\n]{0,100}|\S{0,300}[ \r]{0,9})\n(?=>From |[!-9;-~]{1,100}:)"
_SEPARATOR_BYTES = 1024
_SEPARATOR = rb"\n" + _FROM_LINE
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
        items = _read_stream("-", sys.stdin.buffer, max_bytes, may_be_mbox=True)
    else:
        _require(path)
        items = (
            item for file, may_be_mbox in files(path, purpose) for item in _read_file(file, max_bytes, may_be_mbox)
        )
    return fit_to_teach(items) if purpose in ("ham", "spam") else items


def only_message(content: bytes, max_bytes: int) -> bytes:
    """The message in a file's bytes, read as any file is. Raises BadInput unless there is exactly one."""
    first, *more = islice(_read_stream("", io.BytesIO(content), max_bytes, may_be_mbox=True), 2)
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


def _read_stream(origin: str, file: BinaryIO, max_bytes: int, *, may_be_mbox: bool) -> Iterator[Item]:
    start = file.read(_CHUNK_BYTES)
    stored = _Counted(start, file)
    damage: list[str] = []

    def pieces() -> Iterator[bytes]:
        try:
            if is_compressed(start):
                yield from inflated_pieces(start, cast(BinaryIO, stored))
            else:
                yield from iter(lambda: stored.read(_CHUNK_BYTES), b"")
        except Damaged as error:
            damage.append(str(error))

    items = _split(origin, _as_saved_by_a_server(pieces()), max_bytes, may_be_mbox)
    last = next(items)
    for item in items:
        yield last._replace(size=stored.take())
        last = item
    yield Item(last.origin, None, damage[0], stored.take()) if damage else last._replace(size=stored.take())


class _Counted:
    """A file whose first bytes were read already, and a count of the bytes handed out."""

    def __init__(self, start: bytes, file: BinaryIO) -> None:
        self._start = start
        self._file = file
        self._count = 0

    def read(self, size: int) -> bytes:
        data, self._start = self._start[:size], self._start[size:]
        data += self._file.read(size - len(data))
        self._count += len(data)
        return data

    def take(self) -> int:
        count, self._count = self._count, 0
        return count


def _as_saved_by_a_server(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Undo UTF-16 and lone CRs. The first chunk is full, so that it shows what the file is."""
    start = bytearray()
    while len(start) < _CHUNK_BYTES and (piece := next(pieces, b"")):
        start += piece
    chunks = chain([bytes(start)], pieces)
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


def _lone_message(origin: str, raw: bytes) -> Item:
    """Apple Mail puts the length before a message, and its flags after it."""
    if length := _EMLX_LENGTH.match(raw):
        if (end := length.end() + int(length[1])) == length.end():
            return Item(origin, None, "empty", 0)
        flags = _EMLX_FLAGS.search(raw, end)
        return Item(origin, raw[length.end() : end], None, 0, bool(flags and int(flags[1]) & _EMLX_DELETED))
    return Item(origin, raw, None, 0)


def _split(origin: str, chunks: Iterator[bytes], max_bytes: int, may_be_mbox: bool) -> Iterator[Item]:
    """Yield at least one item, with no size, holding no more than one message and one chunk in memory."""
    start = next(chunks, b"")
    if not _EMLX_LENGTH.match(start) and (problem := other_format(start)):
        yield Item(origin, None, problem, 0)
        return
    first_line = re.match(_MBOX_START, start) if may_be_mbox else None
    separator = re.compile(_SEPARATOR) if first_line else None
    buffer = bytearray(start)
    message_start = searched = first_line.end() if first_line else 0
    number, is_oversized = 0, False

    def item(name: str, end: int) -> Item:
        raw = b"" if is_oversized else bytes(buffer[message_start:end])
        if separator and raw.endswith((b"\n\n", b"\n\r\n")):  # The blank line belongs to the mbox.
            raw = raw[:-1].removesuffix(b"\r")
        if is_oversized or len(raw) > max_bytes:
            return Item.too_large(name, 0, max_bytes)
        if not raw:
            return Item(name, None, "empty", 0)
        return Item(name, raw, None, 0, _is_deleted_from_mbox(raw)) if separator else _lone_message(name, raw)

    while True:
        while separator and (found := separator.search(buffer, searched)):
            number += 1
            yield item(f"{origin}:{number}", found.start() + 1)
            message_start = searched = found.end()
            is_oversized = False
        if not (chunk := next(chunks, b"")):
            yield item(f"{origin}:{number + 1}" if number else origin, len(buffer))
            return
        searched = max(searched, len(buffer) - _SEPARATOR_BYTES)
        if is_oversized or searched - message_start > max_bytes + len(b"\r\n"):
            message_start, is_oversized = searched, True
        del buffer[:message_start]
        message_start, searched = 0, searched - message_start
        buffer += chunk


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
