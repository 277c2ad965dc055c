"""Made-up mail whose two classes overlap, so that a model of it makes mistakes and each lesson matters."""

import random
from unittest.mock import patch

from tests.learning.node import Node

_DICE = random.Random("words")
_WORDS = ["".join(_DICE.choices("bcdfghklmnprstvz" + "aeiou" * 2, k=6)) for _ in range(1500)]


def varied(label, n, leaning=0.45):
    dice = random.Random(f"{label}{n}")
    own = _WORDS[:400] if label == "ham" else _WORDS[400:800]
    words = [dice.choice(own if dice.random() < leaning else _WORDS) for _ in range(40)]
    head = f"From: {words[0]}@{words[1]}.example\nSubject: {words[2]}\nMessage-ID: <{dice.getrandbits(48)}@example.org>"
    return f"{head}\n\n{' '.join(words)}\n".encode()


def many(label, start, count):
    return [varied(label, n) for n in range(start, start + count)]


def trained(state, each=150, users=("",), observed=False, **options):
    with patch("spamd.store.state_dir.new_key", lambda: b"a key for a test"):
        node = Node(state, slot_bits=18, **options)
    for start in range(0, each, 3):
        for label in ("ham", "spam"):
            node.learn_all(many(label, start, 3), label, users[start // 3 % len(users)], observed=observed)
    return node


def mistakes(node, user="bystander"):
    """Of 200 new messages of each class: ham lost, and spam missed."""
    return [
        sum((node.verdict(raw, user).label == "spam") != (label == "spam") for raw in many(label, 10_000, 200))
        for label in ("ham", "spam")
    ]
