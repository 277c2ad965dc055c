"""One portable file: a versioned first line, length-prefixed MessagePack frames, and a SHA-256 of it all."""

import hashlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from spamd.errors import BadInput, StoreDamaged
from spamd.store.journal import Journal, chunks
from spamd.store.lesson import FORMAT, Record

_FIRST_WORDS = b"spamd backup "
_FIRST_LINE = b"%b%d\n" % (_FIRST_WORDS, FORMAT)
_LARGEST_FRAME = 64 << 20


def dump(journal: Journal) -> Generator[bytes]:
    """Yield a backup of one moment. The first frame is the hash key, the rest are lessons, and an empty one ends."""
    checksum = hashlib.sha256()

    def frame(payload: bytes, prefix: bytes = b"") -> bytes:
        framed = prefix + len(payload).to_bytes(4) + payload
        checksum.update(framed)
        return framed

    with journal.reading():
        yield frame(journal.head()[0], _FIRST_LINE)
        for ids in chunks(journal.ids()):
            yield frame(msgspec.msgpack.encode(list(journal.records(ids))))
    yield frame(b"") + checksum.digest()


def check(path: Path) -> int:
    """Return the number of lessons in a backup, if it is whole."""
    return sum(map(len, read(path)[1]))


def read(path: Path) -> tuple[bytes, Iterator[list[Record]]]:
    """Return the hash key and the lessons. Damage may show only at their end."""
    frames = _frames(path)

    def lessons() -> Iterator[list[Record]]:
        try:
            for payload in frames:
                yield msgspec.msgpack.decode(payload, type=list[Record])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise _damaged(path) from None

    return next(frames, b""), lessons()


def _frames(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from _checked_frames(path, file)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None


def _checked_frames(path: Path, file: BinaryIO) -> Iterator[bytes]:
    first_line = file.readline(40)
    if first_line != _FIRST_LINE:
        if first_line.startswith(_FIRST_WORDS) and first_line[len(_FIRST_WORDS) :].strip().isdigit():
            raise BadInput(f"{path} is a backup in another format than this spamd's ({FORMAT}). Upgrade spamd.")
        raise BadInput(f"{path} is not a spamd backup.")
    checksum = hashlib.sha256(first_line)
    while True:
        prefix = file.read(4)
        size = int.from_bytes(prefix)
        payload = file.read(min(size, _LARGEST_FRAME))
        if len(prefix) + len(payload) != 4 + size:
            raise _damaged(path)
        checksum.update(prefix + payload)
        if not payload:
            break
        yield payload
    if file.read(checksum.digest_size + 1) != checksum.digest():
        raise _damaged(path)


def _damaged(path: Path) -> StoreDamaged:
    return StoreDamaged(f"{path} is cut off or damaged, so none of it is used.")
