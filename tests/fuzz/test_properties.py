import random

import pytest

from tests.fuzz.properties import SEEDS, WORDS


def mutated(dice, data):
    for _ in range(dice.randrange(6)):
        start, source = dice.randint(0, len(data)), dice.randint(0, len(data))
        new = dice.choice([b"".join(dice.choices(WORDS, k=dice.randrange(5))), data[source : source + 20]])
        data = data[:start] + new + data[start + dice.choice([0, 0, 1, 10]) :]
    return data


@pytest.mark.parametrize("check", SEEDS, ids=lambda check: check.__name__)
def test_the_property_holds_for_damaged_input(check):
    dice = random.Random(1)
    for _ in range(600):
        check(mutated(dice, dice.choice(SEEDS[check])))
