import random
import re
from itertools import pairwise

import numpy as np
import pytest

from spamd.mail.reading import Reading
from spamd.tokens.tokenizer import FIELDS, HASH_BITS, Tokenizer, pack, unpack

TOKENIZER = Tokenizer(b"a key")


def sizes(**evidence):
    bounds = TOKENIZER.tokenize(Reading(**evidence)).bounds
    return {field: end - start for field, (start, end) in zip(FIELDS, pairwise(bounds), strict=True) if end > start}


def random_reading(dice):
    def text():
        return "".join(dice.choices("abc  ,!é語", k=dice.choice([0, 1, 4, 5, 60]))).encode()

    return Reading(headers=text(), links=text(), attachments=text(), markup=text(), text=text(), title=text())


def test_a_token_counts_once_and_punctuation_is_a_word_of_its_own():
    assert sizes(headers=b"buy now buy now") == {"headers": 4}  # Two words and two pairs.
    assert sizes(links=b"now!!!") == {"links": 3}
    assert sizes(title=b"abcdef") == {"title": 3}
    assert sizes() == {}


def test_hashes_depend_on_the_key_and_the_field():
    hashes = [
        int(tokenizer.tokenize(reading).values[0]) % (1 << HASH_BITS)
        for tokenizer in (TOKENIZER, Tokenizer(b"another key"))
        for reading in (Reading(headers=b"word"), Reading(links=b"word"))
    ]
    assert len(set(hashes)) == 4


def test_text_without_spaces_shares_tokens_wherever_a_phrase_stands():
    phrase = "今すぐ無料で登録して現金を受け取る"
    first, second = (set(TOKENIZER.tokenize(Reading(text=text.encode())).values) for text in (phrase, "是非" + phrase))
    assert len(first & second) >= 10


@pytest.mark.parametrize("seed", range(5))
def test_located_tokens_are_the_same_tokens_and_lie_on_their_words(seed):
    dice = random.Random(seed)
    for reading in (random_reading(dice) for _ in range(60)):
        tokens, found = TOKENIZER.tokenize(reading), TOKENIZER.locate(reading)
        assert np.array_equal(tokens.values, np.unique(found.values))
        words = re.findall(rb"[a-z\x80-\xff]+|[,!]+", found.source[: found.sections[3][1]])
        assert [found.source[a:b] for a, b in zip(found.starts, found.ends, strict=True)][: len(words)] == words
        for value, start in zip(found.values, found.starts, strict=True):
            low, high = found.sections[(0, 1, 2, 3, 3, 4)[value >> HASH_BITS]]
            assert low <= start < high
        restored = unpack(pack(tokens))
        assert restored.bounds == tokens.bounds
        assert np.array_equal(restored.values % (1 << HASH_BITS), tokens.values % (1 << HASH_BITS))
