"""The prior: what ordinary good mail looks like, from model-written messages. It is used in scoring, and is no lesson.

`make generated` reads corpora/good-mail into the file beside this one. Each store hashes that with its own key.
"""

import gzip
from functools import lru_cache
from importlib.resources import files

import msgspec
import numpy as np
from numpy.typing import NDArray

from spamd.bayes.classifier import SPELLING
from spamd.mail.reading import Reading
from spamd.tokens.tokenizer import Tokenizer

FILE = files("spamd.learning") / "prior.msgpack.gz"
FIELDS_KEPT = ("title", "headers", "text", "links", "attachments", "markup")


def fill(table: NDArray[np.uint8], key: bytes) -> None:
    """Give each slot the number of good messages that have its token."""
    hashes, counts = _counted(key)
    aside = np.zeros_like(table)  # Workers may be scanning meanwhile.
    aside[hashes % len(table)] = counts
    table[:] = aside


@lru_cache(maxsize=1)
def _counted(key: bytes) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]:
    tokenizer, found = Tokenizer(key), bytearray()
    # One at a time, since the memory of many small objects is never given back.
    for encoded in msgspec.msgpack.decode(gzip.decompress(FILE.read_bytes()), type=list[msgspec.Raw]):
        found += _excused(msgspec.msgpack.decode(encoded, type=Reading), tokenizer).data
    hashes, counts = np.unique(np.frombuffer(found, np.uint32), return_counts=True)
    # A token of only one message says nothing of good mail in general, so each count leaves one out.
    is_repeated = counts > 1
    return hashes[is_repeated], np.minimum(counts[is_repeated] - 1, np.iinfo(np.uint8).max).astype(np.uint8)


def _excused(reading: Reading, tokenizer: Tokenizer) -> NDArray[np.uint32]:
    """In Latin script its words are enough, and excusing its spelling too would only help spam."""
    values, bounds, _ = tokenizer.tokenize(reading)
    is_latin = 2 * len(reading.text.decode("ascii", "ignore")) > len(reading.text)
    return np.concatenate([values[: bounds[SPELLING]], values[bounds[SPELLING + 1] :]]) if is_latin else values
