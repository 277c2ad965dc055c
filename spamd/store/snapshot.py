"""The counts on disk, so that start-up need not add up the journal. The journal is the truth."""

import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.bayes.classifier import TOTALS_SHAPE
from spamd.private_files import refuse_links, replacing

_MAGIC = b"spamd counts 3\n\0"  # Change this whenever lessons add up to other counts; they are then rebuilt.
_HEADER = struct.Struct("<16s16sqq")  # Magic, hash key, cells, lessons.
_TOTALS = TOTALS_SHAPE[0] * TOTALS_SHAPE[1]
_STRIDE = 1 << 20


class Snapshot(NamedTuple):
    counts: NDArray[np.uint32]
    totals: NDArray[np.int64]
    ids: NDArray[np.int64]  # The lessons that the counts are the sum of,
    weights: NDArray[np.int64]  # and the weight of each.


def save(path: Path, key: bytes, snapshot: Snapshot) -> None:
    """Write a bitmap of the cells in use and their values, since a young table is mostly zeros."""
    cells = snapshot.counts.reshape(-1)
    with replacing(path) as draft, draft.open("wb") as file:
        checksum = 0

        def write(data: bytes | memoryview) -> None:
            nonlocal checksum
            checksum = zlib.crc32(data, checksum)
            file.write(data)

        write(_HEADER.pack(_MAGIC, key, len(cells), len(snapshot.ids)))
        for numbers in snapshot.totals, snapshot.ids, snapshot.weights:
            write(numbers.astype("<i8", copy=False).data)
        for start in range(0, len(cells), _STRIDE):
            used = cells[start : start + _STRIDE] != 0
            write(np.packbits(used).data)
            write(cells[start : start + _STRIDE].compress(used).astype("<u4", copy=False).data)
        file.write(checksum.to_bytes(4))


def _checked(path: Path) -> memoryview:
    refuse_links(path)
    data = memoryview(path.read_bytes())
    if len(data) < _HEADER.size + 4 or zlib.crc32(data[:-4]) != int.from_bytes(data[-4:]):
        raise ValueError("it does not match its checksum")
    return data


def key_of(path: Path) -> bytes | None:
    with suppress(OSError, ValueError):
        return bytes(_HEADER.unpack_from(_checked(path))[1])
    return None


def load(path: Path, key: bytes, cell_count: int) -> Snapshot:
    """Raises OSError or ValueError if the file is missing, damaged or from another store."""
    data = _checked(path)
    *origin, lessons = _HEADER.unpack_from(data)
    if origin != [_MAGIC, key, cell_count]:
        raise ValueError("it comes from another store or release")
    numbers = np.frombuffer(data, "<i8", _TOTALS + 2 * lessons, _HEADER.size).astype(np.int64)
    offset = _HEADER.size + numbers.nbytes
    cells = np.zeros(cell_count, np.uint32)
    for start in range(0, cell_count, _STRIDE):
        stretch = cells[start : start + _STRIDE]
        used = np.unpackbits(np.frombuffer(data, np.uint8, len(stretch) // 8, offset)).view(np.bool_).nonzero()[0]
        offset += len(stretch) // 8
        stretch[used] = np.frombuffer(data, "<u4", len(used), offset)
        offset += 4 * len(used)
    return Snapshot(cells.reshape(-1, 2), numbers[:_TOTALS].reshape(TOTALS_SHAPE), *numbers[_TOTALS:].reshape(2, -1))
