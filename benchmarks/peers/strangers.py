"""Today's good mail from senders that the filter has never seen, beside today's spam.

The filter is taught people's mail and the earlier two thirds of each kind of spam, and scores the last third.
The newsletters, notices and bounces are scored in two ways:

new-sender  it was also taught those kinds of mail, but from other domains (four folds)
new-kind    it was taught none of them, as on a site whose first batch was one person's correspondence

Each kind shows the messages called spam, out of those scored. lost is the share of those three kinds called
spam, and missed the share of spam that was not, both in percent under default settings.
"""

import argparse
import json
import random
import re
import zlib
from collections import Counter

from benchmarks.peers import corpus
from benchmarks.peers.filters import FILTERS

FOLDS = 4


def fold(message: corpus.Message) -> int:
    domain = re.search(rb"(?im)^from:.*(?:\n[ \t].*)*?@(?:[\w-]+\.)*([\w-]+\.\w+)", message.raw)
    return zlib.crc32(b"fold " + (domain[1].lower() if domain else b"")) // 2 % FOLDS


def divided(messages: list[corpus.Message]) -> tuple[list[corpus.Message], ...]:
    """Return what is always taught, the strangers' good mail, and the later spam."""
    taught = [m for m in messages if m.kind == "people"]
    strangers = [m for m in messages if not m.is_spam and m.kind != "people"]
    later = []
    for kind in sorted({m.kind for m in messages if m.is_spam}):
        spam = [m for m in messages if m.kind == kind]
        taught += spam[: len(spam) * 2 // 3]
        later += spam[len(spam) * 2 // 3 :]
    return taught, strangers, later


def measure(name: str, corpus_name: str, way: str) -> dict[str, object]:
    taught, strangers, later = divided(corpus.load_modernised(corpus_name))
    rounds = [([], strangers)]
    if way == "new-sender":
        rounds = [
            ([m for m in strangers if fold(m) != k], [m for m in strangers if fold(m) == k]) for k in range(FOLDS)
        ]

    called, scored = Counter(), Counter()
    for number, (known, unknown) in enumerate(rounds):
        lessons = taught + known
        random.Random(number).shuffle(lessons)
        with FILTERS[name]() as running:
            for message in lessons:
                running.learn(message.raw, message.is_spam)
            for message in unknown + later[number :: len(rounds)]:
                verdict = running.score(message.raw)[1]
                for key in (message.kind, message.is_spam):
                    called[key] += verdict
                    scored[key] += 1
    row = {
        "lost": round(100 * called[False] / scored[False], 1),
        "missed": round(100 - 100 * called[True] / scored[True], 1),
    }
    return row | {kind: f"{called[kind]}/{scored[kind]}" for kind in scored if isinstance(kind, str)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--filters", nargs="+", default=["spamd"], choices=FILTERS)
    parser.add_argument("--corpus", default="modern")
    args = parser.parse_args()
    for name in args.filters:
        for way in ("new-sender", "new-kind"):
            print(name, way, json.dumps(measure(name, args.corpus, way)), flush=True)


if __name__ == "__main__":
    main()
