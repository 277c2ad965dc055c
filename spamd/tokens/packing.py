"""Tokens as the journal keeps them: the bounds of the fields, the traits, then three bytes for each hash."""

import struct

import numpy as np

from spamd.tokens.tokenizer import FIELDS, Tokens

_HEAD = struct.Struct(f"<{len(FIELDS) + 1}HB")


def pack(tokens: Tokens) -> bytes:
    whole, hashes = tokens.values.astype("<u4", copy=False).tobytes(), bytearray(3 * len(tokens.values) + 1)
    for place in range(3):
        hashes[place:-1:3] = whole[place::4]
    return _HEAD.pack(*tokens.bounds, tokens.traits) + hashes


def unpack(packed: bytes) -> Tokens:
    """A view, with no copy: above each hash lies a byte of the next one, or the closing NUL."""
    *bounds, traits = _HEAD.unpack_from(packed)
    return Tokens(np.ndarray(bounds[-1], "<u4", packed, _HEAD.size, (3,)), bounds, traits)
