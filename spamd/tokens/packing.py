"""Tokens as the journal keeps them: the bounds of the fields, then three bytes for each hash."""

import struct

import numpy as np

from spamd.tokens.tokenizer import FIELDS, Tokens

_BOUNDS = struct.Struct(f"<{len(FIELDS) + 1}H")


def pack(tokens: Tokens) -> bytes:
    whole, hashes = tokens.values.astype("<u4", copy=False).tobytes(), bytearray(3 * len(tokens.values) + 1)
    for place in range(3):
        hashes[place:-1:3] = whole[place::4]
    return _BOUNDS.pack(*tokens.bounds) + hashes


def unpack(packed: bytes) -> Tokens:
    """A view, with no copy: above each hash lies a byte of the next one, or the closing NUL."""
    bounds = list(_BOUNDS.unpack_from(packed))
    return Tokens(np.ndarray(bounds[-1], "<u4", packed, _BOUNDS.size, (3,)), bounds)
