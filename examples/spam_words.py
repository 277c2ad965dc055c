"""Tell spam from ham by the word counts of message bodies in the SpamAssassin public corpus."""

import argparse
import re
from pathlib import Path

from scipy.sparse import csr_array

from spamd.bayes import Multinomial

GROUPS = {"easy-ham-1": "ham", "spam-1": "spam"}
QUESTIONS = ["Free Viagra now!!!", "I am FREE now, you can come"]


def words(text: str) -> list[str]:
    return re.findall(r"\w\w+", text.lower())


def count_words(texts: list[str], columns: dict[str, int]) -> csr_array:
    cells = [(row, columns[word]) for row, text in enumerate(texts) for word in words(text) if word in columns]
    places = [row for row, _ in cells], [column for _, column in cells]
    return csr_array(([1] * len(cells), places), shape=(len(texts), len(columns)))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parents[1] / "corpora/spamassassin")
folder = parser.parse_args().folder

bodies, labels = [], []
for group, label in GROUPS.items():
    # Apache's archives hold a file called cmds, which is not mail.
    paths = sorted(path for path in (folder / group).glob("[!.]*") if path.name != "cmds")
    if not paths:
        parser.error(f"there is no mail in {folder / group}. Run corpora/fetch_spamassassin.py first.")
    bodies += [path.read_text("latin-1").partition("\n\n")[2] for path in paths]
    labels += [label] * len(paths)

vocabulary = {word: column for column, word in enumerate(sorted({word for body in bodies for word in words(body)}))}
counts = count_words(bodies, vocabulary)
print("{:,} messages × {:,} words".format(*counts.shape))

model = Multinomial(alpha=1).partial_fit(counts, labels)
for question, answer in zip(QUESTIONS, model.predict(count_words(QUESTIONS, vocabulary)), strict=True):
    print(f"{answer}: {question}")
