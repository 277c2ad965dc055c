"""Hash a Reading into tokens without making a Python object for any of them.

Stores keep these hashes for ever: a change to anything here is a change of the store's format.
"""

import hashlib
import struct
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from spamd.mail.reading import Reading
from spamd.mail.text.folding import cut

# The first four hold words and pairs of words. The last two hold byte n-grams, which need no word segmenter.
FIELDS = ("headers", "links", "structure", "text", "spelling", "title")
HASH_BITS = 24
HASHED_TEXT_BYTES = 3000
SPELLING_BYTES = 1500
GRAM_BYTES = 4

WORD_BYTES = 8
_WORD_MASKS = np.array([(1 << 8 * length) - 1 for length in range(WORD_BYTES + 1)], np.uint64)
_SPACE, _LETTER, _MARK = range(3)
_BYTE_CLASSES = bytes(
    _SPACE if byte <= 32 else _LETTER if byte > 127 or chr(byte).isalnum() else _MARK for byte in range(256)
)
_IS_LETTER = np.frombuffer(_BYTE_CLASSES, np.uint8) == _LETTER
_FIELD_STARTS = np.arange(len(FIELDS) + 1, dtype=np.uint32) << HASH_BITS
# Between scans numpy falls out of the CPU's caches, so each further kind of call costs more than its arithmetic.
# Arrays of no dimension: numpy takes a microsecond longer over a scalar, and a scan makes dozens of such calls.
_SHIFT = np.array(64 - HASH_BITS, np.uint64)
_HALF = np.array(1 << 63, np.uint64)

_HEAD = struct.Struct(f"<{len(FIELDS) + 1}Hx")  # Older lessons have traits in the last byte, which are not read.


class Tokens(NamedTuple):
    """Distinct hashes in the low HASH_BITS of `values`, sorted within each field."""

    values: NDArray[np.uint32]
    bounds: list[int]  # Field i is values[bounds[i]:bounds[i + 1]].
    traits: int


class Occurrences(NamedTuple):
    """Every token of a message, repeats included, with the bytes of `source` that it came from."""

    source: bytes
    sections: list[tuple[int, int]]  # Where the headers, links, structure, text and title lie in it.
    values: NDArray[np.uint32]  # The field's number is above the hash.
    starts: NDArray[np.intp]
    ends: NDArray[np.intp]


class _Hashed(Struct, gc=False):
    source: bytes
    values: NDArray[np.uint32]  # The last is no token. It only ends the run before it.
    edges: NDArray[np.intp]  # Where each run of letters, marks or spaces starts.
    words: NDArray[np.intp]  # Which of those runs are not spaces.
    starts: tuple[int, ...]  # Of each section, and of one more.
    spelling: NDArray[np.intp]  # Offsets into the text.
    title: range


class Tokenizer:
    """Multiply-shift hashing under a store's secret key, so that a sender cannot aim collisions."""

    def __init__(self, key: bytes) -> None:
        self.key = key
        secrets = np.frombuffer(hashlib.shake_128(key).digest(128), "<u8") | np.uint64(1)
        # Shifting a multiplier left drops the bytes past the n-gram, which saves a mask.
        widths = np.array([8, 8, GRAM_BYTES, GRAM_BYTES, GRAM_BYTES], np.uint64)
        multipliers = map(np.array, secrets[:5] << 64 - 8 * widths)
        self._word, self._pair, self._choice, self._spelling, self._title = multipliers
        tags = (secrets[5 : 5 + len(FIELDS)] >> _SHIFT).astype(np.uint32) | _FIELD_STARTS[:-1]
        # In the order of `_hash`: words, pairs, n-grams, and one more value that sorts after all the fields.
        self._tags = np.concatenate([tags[:4], tags, _FIELD_STARTS[-1:]])
        self._text_tag = np.array(tags[FIELDS.index("text")])

    def tokenize(self, reading: Reading, traits: int = 0) -> Tokens:
        values = self._hash(reading).values
        values.sort()
        values = values.take(_run_ends(values))
        return Tokens(values, values.searchsorted(_FIELD_STARTS).tolist(), traits)

    def words(self, text: bytes) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
        """For all of a text: the hash of each word and then of its pair, and where each word starts."""
        source = b"\0%b\0\0\0\0\0\0\0\0" % text
        _, _, _, starts, words, pairs = self._split(source, len(text) + 2)
        is_kept = _IS_LETTER.take(np.frombuffer(source, np.uint8).take(starts[:-1]))
        is_kept[::8] = True  # A long run of marks must take some room, or it could push a pitch out of its passage.
        kept = is_kept.nonzero()[0]
        hashes = np.empty(2 * len(kept), np.uint64)
        hashes[::2], hashes[1::2] = words.take(kept), pairs.take(kept)
        hashes >>= _SHIFT
        return hashes.astype(np.uint32) ^ self._text_tag, starts.take(kept) - 1

    def locate(self, reading: Reading) -> Occurrences:
        source, values, edges, words, sections, spelling, title = astuple(self._hash(reading))
        starts, ends = edges[words], edges[words + 1]
        spelling = spelling + sections[3]
        titles = np.arange(title.start, title.stop)
        return Occurrences(
            source,
            [(start, end - 1) for start, end in pairwise(sections)],
            values[:-1],
            np.concatenate([starts, starts[:-1], spelling, titles]),
            np.concatenate([ends, ends[1:], spelling + GRAM_BYTES, titles + GRAM_BYTES]),
        )

    def _hash(self, reading: Reading) -> _Hashed:
        body = cut(reading.text, HASHED_TEXT_BYTES).rstrip()
        # A NUL, which counts as a space, closes each field.
        source = b"\0%b\0%b\0%b %b\0%b\0%b\0\0\0\0\0\0\0\0" % (
            reading.headers,
            reading.links,
            reading.attachments,
            reading.markup,
            body,
            reading.title,
        )
        links_start = len(reading.headers) + 2
        structure_start = links_start + len(reading.links) + 1
        text_start = structure_start + len(reading.attachments) + len(reading.markup) + 2
        title_start = text_start + len(body) + 1
        windows, edges, chosen, starts, words, pairs = self._split(source, title_start)

        # Half of all n-grams, always the same half, tell as much as all of them.
        grams = windows[text_start : text_start + max(0, min(len(body), SPELLING_BYTES) - GRAM_BYTES + 1)]
        sampled = (grams * self._choice < _HALF).nonzero()[0]
        spelling = grams.take(sampled)
        spelling *= self._spelling
        title = range(title_start, title_start + max(0, len(reading.title) - GRAM_BYTES + 1))

        hashes = np.concatenate((words, pairs, spelling, windows[title.start : title.stop + 1] * self._title))
        hashes >>= _SHIFT
        values = hashes.astype(np.uint32)
        links, structure, text = starts.searchsorted((links_start, structure_start, text_start)).tolist()
        sizes = [links, structure - links, text - structure, len(words) - text]
        sizes += sizes
        for field in (7, 6, 5, 4):  # A pair goes with its first word, and the last word starts none.
            if sizes[field]:
                sizes[field] -= 1
                break
        values ^= self._tags.repeat([*sizes, len(sampled), len(title), 1])
        sections = (1, links_start, structure_start, text_start, title_start, len(source) - 7)
        return _Hashed(source, values, edges, chosen, sections, sampled, title)

    def _split(self, source: bytes, end: int) -> tuple[NDArray[Any], ...]:
        """Find and hash the words of `source[:end]`, which begins and ends with a NUL. Seven more bytes follow it."""
        windows = np.ndarray(len(source) - 7, "<u8", source, 0, (1,)).copy()

        # Moved along by one, so that the end of a run of classes is the start of the next run of bytes.
        classes = np.ndarray(end + 1, np.uint8, b"\0" + source.translate(_BYTE_CLASSES))
        edges = _run_ends(classes)
        chosen = classes[1:].take(edges).astype(np.bool_).nonzero()[0]
        starts = edges.take(chosen)
        words = windows.take(starts)
        words &= _WORD_MASKS.take(edges[1:].take(chosen) - starts, mode="clip")
        words *= self._word
        pairs = words[:-1] >> _SHIFT
        pairs *= self._pair
        pairs += words[1:]
        return windows, edges, chosen, starts, words, pairs


def _run_ends(items: NDArray[np.unsignedinteger]) -> NDArray[np.intp]:
    """Where an item differs from the next."""
    ends: NDArray[np.intp] = (items[:-1] != items[1:]).nonzero()[0]
    return ends


def only(tokens: Tokens, wanted: NDArray[np.bool_]) -> Tokens:
    places = wanted.nonzero()[0]
    return Tokens(tokens.values.take(places), places.searchsorted(tokens.bounds).tolist(), tokens.traits)


def pack(tokens: Tokens) -> bytes:
    whole, hashes = tokens.values.astype("<u4", copy=False).tobytes(), bytearray(3 * len(tokens.values) + 1)
    for place in range(3):
        hashes[place:-1:3] = whole[place::4]
    return _HEAD.pack(*tokens.bounds) + hashes


def unpack(packed: bytes, traits: int = 0) -> Tokens:
    """A view, with no copy: above each hash lies a byte of the next one, or the closing NUL."""
    bounds = list(_HEAD.unpack_from(packed))
    return Tokens(np.ndarray(bounds[-1], "<u4", packed, _HEAD.size, (3,)), bounds, traits)


def with_fields(unpacked: Tokens) -> Tokens:
    """As `tokenize` gave them, with each hash's field above it."""
    values, bounds, traits = unpacked
    fields = _FIELD_STARTS[:-1].repeat(np.diff(bounds))
    return Tokens((values % (1 << HASH_BITS) | fields).astype(np.uint32), bounds, traits)
