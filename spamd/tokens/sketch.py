"""A fixed-size sample of a message's tokens. The more tokens two messages share, the more bytes their sketches do."""

import re
import struct
import zlib

import numpy as np
from numpy.typing import NDArray

from spamd.mail.headers.addresses import split_name
from spamd.mail.reading import Reading
from spamd.tokens.tokenizer import FIELDS, HASH_BITS, Tokens

_PROBES_BY_FIELD = (32, 12, 12, 32, 16, 16)
_PROBES = np.array(
    [(field << HASH_BITS) + (i << HASH_BITS) // n for field, n in enumerate(_PROBES_BY_FIELD) for i in range(n)],
    np.uint32,
)
_FIELD_OF_PROBE = _PROBES >> HASH_BITS
_CONTENT = np.isin(_FIELD_OF_PROBE, [FIELDS.index(field) for field in ("links", "text", "spelling")])
_SAME_SENDER = 0.3
_HOST = re.compile(rb"//([^/\s?#]+)")
SKETCH = np.dtype([("sender", "<u4"), ("hosts", "<u4"), ("sample", "u1", len(_PROBES))])


def sketch(reading: Reading, tokens: Tokens) -> bytes:
    """The sample holds a byte of the first token after each probe, or 0 if its field has none there."""
    found = np.append(tokens.values, np.uint32(0xFFFFFFFF)).take(tokens.values.searchsorted(_PROBES))
    sample: NDArray[np.uint8] = ((found % 255 + 1) * ((found ^ _PROBES) >> HASH_BITS == 0)).astype(np.uint8)
    sender = split_name(reading.sender)[1].lower().encode()
    hosts = b" ".join(sorted(link_hosts(reading)))
    return struct.pack("<II", zlib.crc32(sender), zlib.crc32(hosts)) + sample.tobytes()


def link_hosts(reading: Reading) -> list[bytes]:
    return list(dict.fromkeys(_HOST.findall(reading.links)))


def similarity(samples: NDArray[np.uint8], sample: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Estimate, for each row, the share of tokens that it has in common with `sample`."""
    shared = np.count_nonzero((samples == sample) & (sample != 0), axis=1)
    ratio: NDArray[np.float64] = shared / np.maximum(1, np.count_nonzero(samples | sample, axis=1))
    return ratio


def content_similarity(samples: NDArray[np.uint8], sample: NDArray[np.uint8]) -> NDArray[np.float64]:
    """The same for the text and links alone, without the headers and markup that anyone can copy."""
    return similarity(samples[:, _CONTENT], sample[_CONTENT])


def nearness(shared: NDArray[np.float64], same_sender: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Unrelated mail shares up to 0.48 of its tokens. Issues of one newsletter share 0.34 or more, and their sender."""
    return shared + _SAME_SENDER * same_sender
