"""Undo the compression of an archive, or of a message that Dovecot stored. Each library loads on first use."""

import io
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import BinaryIO

from spamd.errors import BadInput

_DOVECOT_LZ4 = b"Dovecot-LZ4\x0d\x2a\x9b\xc5"
_FORMATS = {  # By their first bytes: the name, and the module.
    b"\x1f\x8b": ("gzip", "gzip"),
    b"BZh": ("bzip2", "bz2"),
    b"\xfd7zXZ\0": ("xz", "lzma"),
    b"\x28\xb5\x2f\xfd": ("zstd", "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"),
    b"\x04\x22\x4d\x18": ("lz4", "lz4.frame"),
    _DOVECOT_LZ4: ("lz4", "lz4.block"),
}
_PIECE_BYTES = 1 << 16
_LARGEST_LZ4_BLOCK = 1 << 20  # Dovecot's own limit.


class Damaged(BadInput):
    pass


def is_compressed(start: bytes) -> bool:
    return start.startswith(tuple(_FORMATS))


def inflated_pieces(start: bytes, file: BinaryIO) -> Iterator[bytes]:
    """`file` begins with `start`. The pieces are small, so that what precedes any damage comes before `Damaged`."""
    name, module = next(found for magic, found in _FORMATS.items() if start.startswith(magic))
    library = import_module(module)
    try:
        if start.startswith(_DOVECOT_LZ4):
            yield from _dovecot_lz4_blocks(file, library.decompress)
            return
        with library.open(file, "rb") as inflating:
            while piece := inflating.read1(_PIECE_BYTES):
                yield piece
    except Exception as error:  # The libraries' errors share no narrower class.
        raise Damaged(f"damaged {name} data: {error}") from error


def inflated(stored: bytes, max_bytes: int) -> bytes:
    """One message, compressed or not. The result is cut soon after `max_bytes`."""
    if not is_compressed(stored):
        return stored
    raw = bytearray()
    for piece in inflated_pieces(stored, io.BytesIO(stored)):
        raw += piece
        if len(raw) > max_bytes:
            break
    return bytes(raw)


def _dovecot_lz4_blocks(file: BinaryIO, decompress: Callable[[bytes, int], bytes]) -> Iterator[bytes]:
    """Dovecot has its own frame: the largest block's size, then each block after its length."""
    largest = min(int.from_bytes(file.read(len(_DOVECOT_LZ4) + 4)[-4:]), _LARGEST_LZ4_BLOCK)
    while length := file.read(4):
        yield decompress(file.read(min(int.from_bytes(length), 2 * _LARGEST_LZ4_BLOCK)), largest)
