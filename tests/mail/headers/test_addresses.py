import random
from email.utils import formataddr

import pytest

from spamd.mail.headers.addresses import Mailboxes, parse_mailboxes, split_name
from spamd.mail.reading import read

ADDRESS = "x@offers.example"


@pytest.mark.parametrize(
    "value",
    [
        "x@offers.example",
        "<X@Offers.Example.>",
        "Offers Inc. <x@offers.example >",
        "x@offers.example (Offers (y@other.example))",
        '"y@other.example, \\" <z@other.example>" <x@offers.example>',
        '"x"@offers.example',
        "=?utf-8?q?Gr=C3=BC=C3=9Fe?= <x@offers.example>",
        "Grüße <x@offers.example>",
        "(" * 500 + ")" * 500 + " x@offers.example",
    ],
)
def test_a_well_formed_mailbox_is_certain(value):
    assert parse_mailboxes(value) == Mailboxes((ADDRESS,), is_certain=True)


@pytest.mark.parametrize(
    "value",
    [
        "x@offers.example <x@offers.example>",
        "y@other.example <x@offers.example>",
        "Deals [HOT] <x@offers.example>",
        "Offers :) <x@offers.example>",
        "Offers :( <x@offers.example> :)",
        "Offers <x@offers.example>,",
        "Offers, <x@offers.example",
        '"Offers <x@offers.example>',
        '"Offers <x@offers.example>"',
        "Offers \\<x@offers.example>",
        "Offers <'x@offers.example'>",
        "Team: y@other.example, x@offers.example;",
        "<@relay.example:x@offers.example>",
        "x (a) @ (b) offers . example",
        "=?utf-8?b?T2ZmZXJzIDx4QG9mZmVycy5leGFtcGxlPg==?=",
        "(" * 500 + " <x@offers.example>",
        "a@b.example, " * 500 + "<x@offers.example>",
    ],
)
def test_an_address_is_found_in_a_malformed_header_but_is_not_certain(value):
    found = parse_mailboxes(value)
    assert ADDRESS in found.addresses and not found.is_certain


def test_a_domain_has_one_spelling():
    assert read("From: a@Bücher.example\n\n".encode()).origin.address == "a@xn--bcher-kva.example"


def test_any_name_that_the_standard_library_quotes_leaves_the_address_certain():
    chance = random.Random(1)
    for _ in range(2000):
        name = "".join(chance.choices('ab @<>()[]",;:\\.é', k=chance.randrange(12)))
        assert parse_mailboxes(formataddr((name, ADDRESS))) == Mailboxes((ADDRESS,), is_certain=True)


@pytest.mark.parametrize("head", ["From: {0} <{1}>", "From: <{1}> {0}", "From: {0}\n" * 5 + "From: {1}"])
def test_padding_hides_no_address(head):
    origin = read(f"{head.format('a ' * 40_000, ADDRESS)}\n\nhello".encode()).origin
    assert ADDRESS in origin.addresses and not origin.address


def test_the_spelling_that_stored_sketches_hash_is_kept():
    assert split_name("A <b> <X@y.example> ")[1] == "X@y.example"
    assert split_name("x@y.example (X)")[1] == "x@y.example (X)"
