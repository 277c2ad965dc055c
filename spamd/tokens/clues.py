"""Map the weights of tokens back onto the words that they came from."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.tokens.tokenizer import Occurrences

# The tokenizer's source holds these, each closed by a NUL. Spelling tokens lie in the text.
SECTIONS = ("headers", "links", "structure", "text", "title")
_PIECE = re.compile(rb"[^\0 \n]+[ \n]*+|[ \n]+")
_LONGEST_PIECE = 60


class Piece(NamedTuple):
    section: str
    text: str  # A word, with the white space after it.
    weight: float


def weigh_words(found: Occurrences, tokens: NDArray[np.uint32], weights: NDArray[np.float64]) -> list[Piece]:
    """Share each distinct token's weight among its occurrences, and each of those among its bytes."""
    which = tokens.searchsorted(found.values)
    per_byte = weights[which] / np.bincount(which, minlength=len(tokens))[which] / (found.ends - found.starts)
    size = len(found.source) + 1
    slope = np.bincount(found.starts, per_byte, size) - np.bincount(found.ends, per_byte, size)
    weight_before = np.concatenate(([0.0], slope.cumsum().cumsum())).tolist()

    pieces = []
    for section, (start, end) in zip(SECTIONS, found.sections, strict=True):
        for word in _PIECE.finditer(found.source, start, end):
            offset = word.start()
            for text in _split_long(word[0].decode(errors="surrogateescape")):
                encoded = text.encode(errors="surrogateescape")
                weight = weight_before[offset + len(encoded)] - weight_before[offset]
                pieces.append(Piece(section, encoded.decode(errors="replace"), weight))
                offset += len(encoded)
    return pieces


def _split_long(word: str) -> list[str]:
    """Chinese and Japanese have no spaces, so a long run is cut after its punctuation."""
    if word.isascii() or len(word.encode(errors="replace")) <= _LONGEST_PIECE:
        return [word]
    return re.findall(r"\w+\W*|\W+", word)
