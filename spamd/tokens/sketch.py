"""A fixed-size sample of a message's tokens. The more tokens two messages share, the more bytes their sketches do."""

import re
import struct
import zlib

import numpy as np
from numpy.typing import NDArray

from spamd.bayes import tuning
from spamd.mail.headers.addresses import split_name
from spamd.mail.reading import Reading
from spamd.tokens.tokenizer import FIELDS, HASH_BITS, Tokens

_PROBES_BY_FIELD = (32, 12, 12, 32, 16, 16)  # Stores keep sketches, so this is part of their format.
_PROBES = np.array(
    [(field << HASH_BITS) + (i << HASH_BITS) // n for field, n in enumerate(_PROBES_BY_FIELD) for i in range(n)],
    np.uint32,
)
_HOST = re.compile(rb"//([^/\s?#]+)")
SKETCH = np.dtype([("sender", "<u4"), ("hosts", "<u4"), ("sample", "u1", len(_PROBES))])


def _probes_of(*fields: str) -> NDArray[np.bool_]:
    return np.isin(_PROBES >> HASH_BITS, [FIELDS.index(field) for field in fields])


TITLE = _probes_of("title")
WORDING = _probes_of("text", "spelling")
CONTENT = _probes_of("text", "spelling", "links")  # Without the headers and markup, which anyone can copy.


def probed(tokens: Tokens) -> NDArray[np.uint32]:
    """The first token after each probe."""
    found: NDArray[np.uint32] = np.append(tokens.values, np.uint32(0xFFFFFFFF))
    return found.take(tokens.values.searchsorted(_PROBES))


def sketch(reading: Reading, tokens: Tokens) -> bytes:
    """The sample holds a byte of each probed token, or 0 if the probe's field has none there."""
    found = probed(tokens)
    sample: NDArray[np.uint8] = ((found % 255 + 1) * ((found ^ _PROBES) >> HASH_BITS == 0)).astype(np.uint8)
    sender = split_name(reading.sender)[1].lower().encode()
    hosts = b" ".join(sorted(link_hosts(reading)))
    return struct.pack("<II", zlib.crc32(sender), zlib.crc32(hosts)) + sample.tobytes()


def link_hosts(reading: Reading) -> list[bytes]:
    return list(dict.fromkeys(_HOST.findall(reading.links)))


def similarity(
    others: NDArray[np.void], message: np.void, probes: NDArray[np.bool_] | slice = slice(None)
) -> NDArray[np.float64]:
    """Estimate the share of tokens that each of the others has in common with the message, going by these probes."""
    samples, sample = others["sample"][:, probes], message["sample"][probes]
    shared = np.count_nonzero((samples == sample) & (sample != 0), axis=1)
    # The added probe keeps a few matches by chance from passing for certainty.
    ratio: NDArray[np.float64] = shared / (1 + np.count_nonzero(samples | sample, axis=1))
    return ratio


def nearness(others: NDArray[np.void], message: np.void) -> NDArray[np.float64]:
    """Issues of one newsletter share only a third of their tokens, so a common sender counts too."""
    same_sender: NDArray[np.bool_] = (others["sender"] == message["sender"]) & bool(message["sender"])
    return similarity(others, message) + tuning.SAME_SENDER * same_sender
