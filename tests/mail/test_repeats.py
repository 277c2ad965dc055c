import os

import pytest

from spamd.mail import reading, repeats
from spamd.mail.reading import read
from spamd.mail.repeats import Repeats
from tests.mail.messages import DELIVERY_STEPS, html

OFFER = html('<p>cheap <a href="https://example.org/buy">example.net</a></p>\n' * 30)


@pytest.fixture
def bodies_read(monkeypatch):
    calls, read_body = [], reading.read_body
    monkeypatch.setattr(reading, "read_body", lambda *arguments: calls.append(1) or read_body(*arguments))
    return calls


def test_a_delivered_copy_or_the_next_of_a_campaign_is_not_read_again(bodies_read):
    delivered = b"Received: by mx\n" + DELIVERY_STEPS["delivery"](DELIVERY_STEPS["filters"](OFFER))
    copies = [OFFER, delivered, OFFER.replace(b"sales@", b"support@").replace(b"your prize", b"a car")]
    table = Repeats()
    found = [read(copy, repeats=table) for copy in copies]
    assert len(bodies_read) == 1
    assert found == [read(copy) for copy in copies]


def test_what_one_worker_read_another_finds(bodies_read):
    table = Repeats()
    if not (child := os.fork()):
        try:
            read(OFFER, repeats=table)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert read(OFFER, repeats=table).text.startswith(b"cheap example.net")
    assert not bodies_read


@pytest.mark.parametrize(
    "other",
    [
        OFFER.replace(b"cheap", b"cheep", 1),
        OFFER.replace(b"text/html", b"text/plain"),
        b"Content-Transfer-Encoding: base64\n" + OFFER,
        b"Content-Disposition: attachment; filename=a.html\n" + OFFER,
    ],
)
def test_a_body_that_differs_or_is_described_differently_is_read_afresh(other):
    table = Repeats()
    first = read(OFFER, repeats=table)
    assert first.text + first.attachments != read(other).text + read(other).attachments
    assert read(other, repeats=table) == read(other)


def test_a_slot_that_is_shared_half_written_or_too_small_is_a_miss(monkeypatch):
    monkeypatch.setattr(repeats, "SLOTS", 1)
    table = Repeats()
    for raw in [OFFER, OFFER + b"more", OFFER.replace(b"/buy", b"/buy" * 500)] * 2:
        assert read(raw, repeats=table) == read(raw)
    read(OFFER, repeats=table)
    table._table[100:104] = b"torn"
    assert read(OFFER, repeats=table) == read(OFFER)
