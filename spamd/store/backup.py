"""One portable file: a versioned first line, length-prefixed MessagePack frames, and a SHA-256 of it all."""

import hashlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from spamd.errors import BadInput, StoreDamaged
from spamd.store.journal import FORMAT, Journal, chunks
from spamd.store.lesson import LessonWithTokens
from spamd.store.listing import Listing
from spamd.store.migration import Format1Lesson, format1_lessons
from spamd.store.tables import LESSONS, LISTINGS

_FIRST_WORDS = b"spamd backup "
_LARGEST_FRAME = 64 << 20


class BackupRows(msgspec.Struct, array_like=True):
    records: list[LessonWithTokens]
    listings: list[Listing]


def _format1_batch(payload: bytes) -> BackupRows:
    records = msgspec.msgpack.decode(payload, type=list[tuple[Format1Lesson, bytes]])
    return BackupRows([(lesson.migrated(), tokens) for lesson, tokens in records], [])


def _first_line(version: int) -> bytes:
    return b"%b%d\n" % (_FIRST_WORDS, version)


_DECODERS = {_first_line(1): _format1_batch, _first_line(FORMAT): msgspec.msgpack.Decoder(BackupRows).decode}


def batches(journal: Journal) -> Iterator[BackupRows]:
    for ids in chunks(i for i, _ in journal.checksums(LESSONS)):
        yield BackupRows(list(journal.records(ids)), [])
    for listings in chunks(journal.rows(LISTINGS)):
        yield BackupRows([], listings)


def _contents(journal: Journal) -> Iterator[BackupRows | list[tuple[Format1Lesson, bytes]]]:
    """A journal that is not yet migrated stays as it is, and gives a backup that its own release can restore."""
    version, _, stamp, *_ = journal.header()
    if version == FORMAT:
        return batches(journal)
    return chunks((lesson, journal.tokens(lesson.migrated())) for lesson in format1_lessons(journal, stamp))


def check_journal(journal: Journal) -> int:
    """Return the number of lessons, if all that a backup would hold is whole. Call it inside a transaction."""
    return sum(len(part.records if isinstance(part, BackupRows) else part) for part in _contents(journal))


def dump(journal: Journal) -> Generator[bytes]:
    """Yield a backup of one moment. The first frame is the hash key, the rest are batches, and an empty one ends."""
    checksum = hashlib.sha256()

    def frame(payload: bytes, prefix: bytes = b"") -> bytes:
        framed = prefix + len(payload).to_bytes(4) + payload
        checksum.update(framed)
        return framed

    with journal.reading():
        version, key, *_ = journal.header()
        yield frame(key, _first_line(version))
        yield from map(frame, map(msgspec.msgpack.encode, _contents(journal)))
    yield frame(b"") + checksum.digest()


def check(path: Path) -> int:
    """Return the number of lessons in a backup, if it is whole."""
    with reading(path) as (_, contents):
        return sum(len(batch.records) for batch in contents)


@contextmanager
def reading(path: Path) -> Iterator[tuple[bytes, Iterator[BackupRows]]]:
    """Open it, and yield the hash key and the rows. Damage may show only at their end."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    with file:
        frames = _frames(path, file)
        decode = _DECODERS[next(frames)]

        def decoded() -> Iterator[BackupRows]:
            try:
                yield from map(decode, frames)
            except (msgspec.DecodeError, UnicodeDecodeError):
                raise _damaged(path) from None

        yield next(frames, b""), decoded()


def _frames(path: Path, file: BinaryIO) -> Iterator[bytes]:
    first_line = file.readline(40)
    if first_line not in _DECODERS:
        if first_line.startswith(_FIRST_WORDS) and first_line[len(_FIRST_WORDS) :].strip().isdigit():
            raise BadInput(f"{path} is a backup in a later format than this spamd's ({FORMAT}). Upgrade spamd.")
        raise BadInput(f"{path} is not a spamd backup.")
    yield first_line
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
