"""Accuracy under awkward training: a lopsided diet, and a full table.

python -m benchmarks.training CORPUS... [--extra CORPUS...]
"""

import argparse
from pathlib import Path

from benchmarks.peers import corpus
from benchmarks.peers.accuracy import summarise
from spamd.evaluation.scratch import Scratch
from spamd.learning.shared_memory import SLOT_BITS

KEY = b"a benchmark key."


def judged(model, messages):
    verdicts = [(message.is_spam, model.score(message.raw, "bystander")) for message in messages]
    return [(is_spam, verdict.log_odds, verdict.label == "spam") for is_spam, verdict in verdicts]


def show(title, results):
    row = summarise(results)
    lost, missed = 100 * row["lost"] / row["ham"], 100 * row["missed"] / row["spam"]
    print(f"{title:58} roc {row['roc']:6.3f}  lost {lost:5.2f}%  missed {missed:5.1f}%", flush=True)


def taught(messages):
    model = Scratch(key=KEY)
    for message in messages:
        model.learn(message.raw, message.is_spam)
    return model


def lopsided(name, messages, hams):
    chosen = {*[m.path for m in messages if m.is_spam][:1000], *[m.path for m in messages if not m.is_spam][:hams]}
    model = taught(m for m in messages if m.path in chosen)
    show(f"{name}: the first 1,000 spam and {hams} ham", judged(model, [m for m in messages if m.path not in chosen]))


def full_table(corpora, extra):
    for bits in (SLOT_BITS, SLOT_BITS + 2):
        model, results = Scratch(key=KEY, slot_bits=bits), []
        for message in extra:
            model.learn(message.raw, message.is_spam)
        for message in (message for messages in corpora for message in messages):
            results += judged(model, [message])
            model.learn(message.raw, message.is_spam)
        show(f"everything online in 2^{bits} slots, {model.writer.model.fill():.0%} in use", results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--extra", nargs="+", default=[], help="taught only to fill the table")
    arguments = parser.parse_args()
    corpora = {Path(name).name: corpus.load(name) for name in arguments.corpora}
    for name, messages in corpora.items():
        for hams in (100, 200, 400):
            lopsided(name, messages, hams)
    full_table(corpora.values(), [message for name in arguments.extra for message in corpus.load(name)])


if __name__ == "__main__":
    main()
