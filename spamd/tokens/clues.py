"""Map the weights of tokens back onto the words that they came from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.tokens.tokenizer import Occurrences

# The tokenizer's source holds these, each closed by a NUL. Spelling tokens lie in the text.
SECTIONS = ("headers", "links", "structure", "text", "title")
# Chinese and Japanese have no spaces, so a phrase of theirs runs from one of these marks to the next.
_IDEOGRAPHIC_MARK = (0xE3, 0x80)
_FIRST_IDEOGRAPH_BYTE = 0xE3


class Words(NamedTuple):
    """Word i, with the white space after it, is `source[edges[i]:edges[i + 1]]`."""

    source: bytes
    edges: NDArray[np.intp]
    weights: NDArray[np.float64]
    sections: NDArray[np.intp]

    def text(self, first: int, end: int) -> str:
        return self.source[self.edges[first] : self.edges[end]].rstrip(b"\0").decode(errors="replace")


def weigh_words(found: Occurrences, tokens: NDArray[np.uint32], weights: NDArray[np.float64]) -> Words:
    """Share each distinct token's weight among its occurrences, and each of those among its bytes."""
    which = np.empty(len(found.values), np.intp)
    order = found.values.argsort()
    which[order] = tokens.searchsorted(found.values.take(order))  # Far quicker in order.
    per_byte = (weights / np.bincount(which, minlength=len(tokens))).take(which) / (found.ends - found.starts)
    size = len(found.source)
    slope = np.bincount(found.starts + 1, per_byte, size) - np.bincount(found.ends + 1, per_byte, size)
    weight_before = slope.cumsum().cumsum()

    section_starts = [start for start, _ in found.sections]
    text = np.frombuffer(found.source, np.uint8)
    begins = np.zeros(size, np.bool_)
    begins[1:] = (text[:-1] <= ord(" ")) & (text[1:] > ord(" "))
    if not found.source.isascii():
        begins[1:] |= (text[:-1] < ord("0")) & (text[1:] >= _FIRST_IDEOGRAPH_BYTE)
        begins[3:] |= (text[:-3] == _IDEOGRAPHIC_MARK[0]) & (text[1:-2] == _IDEOGRAPHIC_MARK[1])
    begins[-1] = True
    edges = begins.nonzero()[0]
    sections = np.searchsorted(section_starts, edges[:-1], "right") - 1
    return Words(found.source, edges, np.diff(weight_before.take(edges)), sections)
