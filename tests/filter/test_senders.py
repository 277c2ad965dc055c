"""Who sent a message is evidence."""

import pytest
from msgspec.structs import replace

from spamd.filter.explaining.clues import shares
from tests.sample_mail import ham, spam

TRUSTING = {"policy": {"authserv_ids": ["mx"]}}
PASSED = b"Authentication-Results: mx; spf=pass; dkim=pass header.d=example.org; dmarc=pass header.from=example.org\n"
FAILED = b"Authentication-Results: mx; spf=fail; dkim=fail; dmarc=fail (p=%b) header.from=example.org\n"


@pytest.mark.parametrize("each", [0, 30])
def test_a_dmarc_failure_counts_from_the_first_day_if_the_domain_asks_for_that(make_filter, each):
    site = make_filter(each, **TRUSTING)
    plain, lenient, *strict = (
        site.score(head + ham(1)) for head in (b"", *(FAILED % p for p in (b"none", b"reject", b"quarantine")))
    )
    assert lenient.score == plain.score == site.score((FAILED % b"reject").replace(b"mx;", b"forger;") + ham(1)).score
    for verdict in strict:
        assert verdict.log_odds == pytest.approx(plain.log_odds + 1) and verdict.label != "spam"
        assert shares(verdict)["sender"] > 0.5


def test_checks_and_vouched_domains_are_learned_and_missing_ones_say_nothing(make_filter):
    site = make_filter(each=0, **TRUSTING)
    for n in range(40):
        site.learn(PASSED + ham(n), False)
        site.learn(FAILED % b"none" + spam(n), True)
    elsewhere = (PASSED + ham(99)).replace(b"example.org", b"example.net")
    known, other, missing, failed = (
        shares(site.score(raw))["sender"] for raw in (PASSED + ham(99), elsewhere, ham(99), FAILED % b"none" + ham(99))
    )
    assert known < other < missing == 0 < failed


def test_lessons_from_before_the_checks_were_read_bias_nothing(make_filter):
    old = make_filter(each=0, **TRUSTING)
    with old.writer.changing():
        for n in range(200):
            for label, raw in enumerate((ham(n), spam(n))):
                old.writer.learn(replace(old.judge.read(raw).sample(), sender_traits=0), label, "", "test")
    for n in range(300, 360):  # Users report spam, and hardly any good mail.
        old.learn(b"Authentication-Results: mx; spf=pass; dkim=none\n" + spam(n), True)
    good = b"Authentication-Results: mx; spf=pass; dkim=none\n" + ham(500) + b"http://wiki.example/\n"
    assert abs(old.judge.memory.classifier.assess(*old.judge.read(good).tokens).sender) < 0.05


def test_the_taught_copy_has_the_traits_of_the_scanned_one(make_filter):
    judge, scanned = (
        make_filter(each=0, **TRUSTING).judge,
        PASSED + ham(1) + b"https://example.org/\n",
    )
    delivered = b"Return-Path: <a@example.org>\nReceived: by mx\nX-Spam-Status: No\n" + scanned.replace(b"\n", b"\r\n")
    assert judge.read(delivered).sample().sender_traits == judge.read(scanned).sample().sender_traits > 1 << 32


def test_a_from_line_that_nothing_vouches_for_carries_no_spam_past_the_model(make_filter):
    site = make_filter(**TRUSTING)
    head = b"From: Bank <statements@example.org>\nTo: sales@example.org\nSubject: Your statement\nList-Id: <bank>\n\n"
    site.learn(head + b"Your statement for March is ready. The closing balance is shown on page two.\n", False, "sales")
    forged = [head + spam(n).partition(b"\n\n")[2] for n in range(24)]
    junked = [raw for raw in forged if site.score(raw, "support").label == "spam"]
    assert len(junked) > 12
    assert {site.score(raw, "sales").label for raw in junked} == {"spam"}
    assert "ham" in {site.score(PASSED + raw, "sales").label for raw in junked}
