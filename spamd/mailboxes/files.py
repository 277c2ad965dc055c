"""Stream messages from files, mboxes, Maildirs and folders. Standard library only: every command imports this."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from io import BufferedReader
from typing import NamedTuple, cast

from spamd.errors import BadInput
from spamd.mailboxes.folder_names import role_of

_CHUNK_BYTES = 1 << 18
_GZIP_MAGIC = b"\x1f\x8b"
# A body may hold an unescaped "From ". A separator also has a time of day, or a lone sender, and a header after it.
_FROM_LINE = rb"From (?:[^\n]{0,300}?\d:\d\d[^\n]{0,100}|\S{0,300}[ \r]{0,9})\n(?=>From |[!-9;-~]{1,100}:)"
_SEPARATOR_BYTES = 1024
_SEPARATOR = rb"\n" + _FROM_LINE
_MBOX_START = rb"(?:\xef\xbb\xbf)?\s*From (?![ \t]*:)[^\n]*\n(?=>From |[!-9;-~]{1,100}:)"
_NOT_MAIL = r"\..*|dovecot[.-].*|subscriptions|maildirfolder|maildirsize|.*\.msf"


class Item(NamedTuple):
    origin: str  # The path, or `path:N` for the Nth message of an mbox.
    raw: bytes | None
    problem: str | None  # Why `raw` is None.
    size: int  # Bytes of input consumed. They add up to `total_bytes`.

    @classmethod
    def too_large(cls, origin: str, size: int, max_bytes: int) -> "Item":
        return cls(origin, None, f"larger than the limit of {max_bytes:,} bytes", size)


def read_messages(path: str, max_bytes: int) -> Iterator[Item]:
    """Yield every message at `path`, or on standard input for "-". Raises BadInput at once if it is missing."""
    if path == "-":
        return _read_stream("-", cast(BufferedReader, sys.stdin.buffer), max_bytes, may_be_mbox=True)
    _require(path)
    return (item for file, may_be_mbox in _files(path) for item in _read_file(file, max_bytes, may_be_mbox))


def total_bytes(path: str) -> int:
    """Return the size on disk of what `read_messages` would read, or 0 for standard input."""
    if path == "-":
        return 0
    _require(path)
    return sum(_size(file) for file, _ in _files(path))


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


def _files(path: str) -> Iterator[tuple[str, bool]]:
    """Yield each file, and whether it may be an mbox. An unreadable folder is yielded too, to fail when opened."""
    if not os.path.isdir(path):
        yield path, True
        return
    maildir = [folder for name in ("cur", "new") if os.path.isdir(folder := os.path.join(path, name))]
    entries: list[os.DirEntry[str]] = []
    for folder in maildir or [path]:
        try:
            entries += [entry for entry in os.scandir(folder) if not re.fullmatch(_NOT_MAIL, entry.name)]
        except OSError:
            yield folder, False
    for entry in sorted(entries, key=lambda entry: entry.name):
        if not maildir and role_of(re.sub(r"(?i)^inbox\.|\.sbd$", "", entry.name)) in ("junk", "trash"):
            continue
        if entry.is_dir(follow_symlinks=False):
            if not maildir:
                yield from _files(entry.path)
        elif os.path.isfile(entry.path) or not os.path.exists(entry.path):  # A pipe would block the run.
            yield entry.path, not maildir


def _read_file(path: str, max_bytes: int, may_be_mbox: bool) -> Iterator[Item]:
    try:
        with open(path, "rb") as file:
            yield from _read_stream(path, file, max_bytes, may_be_mbox=may_be_mbox)
    except OSError as error:
        yield Item(path, None, error.strerror or str(error), _size(path))


def _read_stream(origin: str, file: BufferedReader, max_bytes: int, *, may_be_mbox: bool) -> Iterator[Item]:
    start = file.read(_CHUNK_BYTES)
    if not start.startswith(_GZIP_MAGIC):
        yield from _split(origin, start, file.read, max_bytes, may_be_mbox)
        return
    import gzip
    import zlib

    compressed = _Counted(start, file)
    with gzip.GzipFile(fileobj=compressed, mode="rb") as inflated:  # type: ignore[call-overload]
        damage: list[str] = []

        def read(size: int) -> bytes:
            # In small steps, so that the messages before any damage are kept.
            pieces = bytearray()
            try:
                while not damage and len(pieces) < size and (piece := inflated.read1(size)):
                    pieces += piece
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                damage.append(f"damaged gzip data: {error}")
            return bytes(pieces)

        items = _split(origin, read(_CHUNK_BYTES), read, max_bytes, may_be_mbox)
        last = next(items)
        for item in items:
            yield last._replace(size=compressed.take())
            last = item
        yield Item(last.origin, None, damage[0], compressed.take()) if damage else last._replace(size=compressed.take())


class _Counted:
    """A file whose first bytes were read already, and a count of the bytes handed out."""

    def __init__(self, start: bytes, file: BufferedReader) -> None:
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


def _with_lf(chunk: bytes) -> bytes:
    return chunk.replace(b"\r", b"\n")


def _split(
    origin: str, start: bytes, read: Callable[[int], bytes], max_bytes: int, may_be_mbox: bool
) -> Iterator[Item]:
    """Yield at least one item, holding no more than one message and one chunk in memory."""
    if b"\n" not in start and b"\r" in start:  # Saved with a lone CR after each line.
        yield from _split(origin, _with_lf(start), lambda size: _with_lf(read(size)), max_bytes, may_be_mbox)
        return
    first_line = re.match(_MBOX_START, start) if may_be_mbox else None
    separator = re.compile(_SEPARATOR) if first_line else None
    buffer = bytearray(start)
    message_start = searched = first_line.end() if first_line else 0
    consumed = dropped = number = 0  # `consumed` is an offset in `buffer`; `dropped` is what an oversized message lost.

    def item(name: str, end: int) -> Item:
        size = dropped + end - consumed
        raw = b"" if dropped else bytes(buffer[message_start:end])
        if separator and raw.endswith((b"\n\n", b"\n\r\n")):  # The blank line belongs to the mbox.
            raw = raw[:-1].removesuffix(b"\r")
        if dropped or len(raw) > max_bytes:
            return Item.too_large(name, size, max_bytes)
        return Item(name, raw, None, size) if raw else Item(name, None, "empty", size)

    while True:
        while separator and (found := separator.search(buffer, searched)):
            number += 1
            yield item(f"{origin}:{number}", found.start() + 1)
            consumed, dropped = found.start() + 1, 0
            message_start = searched = found.end()
        chunk = read(_CHUNK_BYTES)
        if not chunk:
            yield item(f"{origin}:{number + 1}" if number else origin, len(buffer))
            return
        searched = max(searched, len(buffer) - _SEPARATOR_BYTES)
        if dropped or searched - message_start > max_bytes + len(b"\r\n"):
            dropped += searched - consumed
            consumed = message_start = searched
        del buffer[:consumed]
        message_start, searched, consumed = message_start - consumed, searched - consumed, 0
        buffer += chunk
