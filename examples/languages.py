"""Is a word German or English? Decide from which sequences of one, two or three letters it has."""

import argparse
import random
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spamd.bayes import Bernoulli

TRAINING_WORDS, TEST_WORDS = 1100, 2000


def sequences(word: str, length: int) -> set[str]:
    return {word[start : start + length] for start in range(len(word) - length + 1)}


def presence(words: list[str], length: int, columns: dict[str, int]) -> NDArray[np.bool_]:
    table = np.zeros((len(words), len(columns)), np.bool_)
    for row, word in zip(table, words, strict=True):
        row[[columns[sequence] for sequence in sequences(word, length) if sequence in columns]] = True
    return table


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--german", type=Path, default="/usr/share/dict/ngerman")
parser.add_argument("--english", type=Path, default="/usr/share/dict/american-english")

dice, training, test = random.Random(0), {}, {}
for language, path in vars(parser.parse_args()).items():
    if not path.is_file():
        parser.error(f"{path} is missing. Install Debian's wngerman and wamerican, or name other word lists.")
    words = sorted({word for word in path.read_text("utf-8-sig").lower().split() if word.isalpha()})
    if len(words) < TRAINING_WORDS + TEST_WORDS:
        parser.error(f"{path} has fewer than {TRAINING_WORDS + TEST_WORDS:,} words.")
    chosen = dice.sample(words, TRAINING_WORDS + TEST_WORDS)
    training[language], test[language] = chosen[:TRAINING_WORDS], chosen[TRAINING_WORDS:]

for length in 1, 2, 3:
    seen = {sequence for words in training.values() for word in words for sequence in sequences(word, length)}
    columns = {sequence: column for column, sequence in enumerate(sorted(seen))}
    model = Bernoulli()
    for language, words in training.items():
        model.partial_fit(presence(words, length, columns), [language] * len(words))
    right = [model.predict(presence(words, length, columns)) == language for language, words in test.items()]
    print(f"{length}-letter sequences: {np.mean(right):.1%} right")
