import random

import pytest

from spamd.mail.headers.parsing import BOM
from spamd.mail.headers.rewriting import rewrite
from tests.fuzz.properties import OURS, SEEDS, SYNTAX, WORDS, header_values
from tests.fuzz.whole_scan import hostile_message, whole_scan


def mutated(dice, data, words):
    for _ in range(dice.randrange(6)):
        start, source = dice.randint(0, len(data)), dice.randint(0, len(data))
        new = dice.choice([b"".join(dice.choices(words, k=dice.randrange(5))), data[source : source + 20]])
        data = data[:start] + new + data[start + dice.choice([0, 0, 1, 10]) :]
    return data


@pytest.mark.parametrize("check", SEEDS, ids=lambda check: check.__name__)
def test_the_property_holds_for_damaged_input(check):
    dice = random.Random(1)
    for _ in range(600):
        check(mutated(dice, dice.choice(SEEDS[check]), WORDS + SYNTAX.get(check, [])))


@pytest.mark.parametrize("in_html", [False, True])
def test_no_part_of_a_scan_fails_on_long_runs_of_syntax(in_html):
    dice = random.Random(1)
    for _ in range(150):
        whole_scan(hostile_message(dice, 12_000, in_html=in_html))


@pytest.mark.parametrize("data", [b"X-Spam-: a\r\n\xef\xbb\xbfX-Spam-a: b\r\n\t", b"\xef\xbb\xbf\n"])
def test_rewriting_copes_with_stray_byte_order_marks(data):
    head, _ = rewrite(data, OURS)
    assert header_values(head.removeprefix(BOM), "x-spam-status") == [b"Ours,\tfolded"]
    assert header_values(head.removeprefix(BOM), "x-spam-a") == []


def test_an_envelope_line_that_never_ends_takes_no_longer_than_any_other():
    for _ in range(10):  # At a minute each, these would meet the suite's timeout.
        whole_scan(b"X-Envelope-From: <" + b"a" * 300_000)
