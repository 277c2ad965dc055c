"""Who sent a message is evidence, and a model is wary of the kinds of mail that it knows only as spam."""

import random

import pytest
from msgspec.structs import replace

from spamd.filter.explaining.clues import shares
from spamd.filter.explaining.reasons import Case, reasons
from spamd.filter.verdict import Envelope
from tests.account_mail import account_notices
from tests.sample_mail import ham, spam, train

TRUSTING = {"policy": {"authserv_ids": ["mx"]}}
PASSED = b"Authentication-Results: mx; spf=pass; dkim=pass header.d=example.org; dmarc=pass header.from=example.org\n"
FAILED = b"Authentication-Results: mx; spf=fail; dkim=fail; dmarc=fail (p=%b) header.from=example.org\n"
_LURES = [
    "Your account has been locked, so sign in to verify your password.",
    "Your order could not be delivered. Confirm your address here.",
    "We got a request to close your account within an hour.",
    "Ihr Konto wurde gesperrt. Bitte Passwort über diesen Link ändern.",
    "Votre compte expire. Confirmez votre mot de passe ici.",
    "Sua conta expira em dez minutos. Confirme sua senha aqui.",
]


def designed(sender, subject, text, host):
    return (
        f"From: {sender}\nTo: user@example.org\nSubject: {subject}\nMIME-Version: 1.0\n"
        'Content-Type: text/html; charset="utf-8"\n\n<html><body><table width="600"><tr><td>'
        f'<p>{text}</p><p><a href="https://{host}/open" style="color:#0b57d0">Unsubscribe</a></p></td></tr></table>'
    ).encode()


def phishing(n):
    text = " ".join(random.Random(n).sample(_LURES, 3))
    return designed(f"Service {n} <no-reply@bank{n}.example>", f"Your account {n}", text, f"login{n}.example")


def receipt(n):
    text = f"Thank you for your order {n}. We have packed {n} lamps and a blue rug, and they leave our shop on Monday."
    return designed(f"Lamp shop <orders@lamps{n}.example>", f"Your order {n}", text, f"lamps{n}.example")


@pytest.fixture
def wary(make_filter):
    """Taught people's mail and phishing, as on a site whose first batch was one person's correspondence."""
    site = make_filter(each=100)
    for n in range(100):
        site.learn(phishing(n), True)
    return site


def test_the_first_receipts_and_sign_in_codes_are_spared_but_known_phishing_is_not(wary):
    verdicts = [wary.score(raw) for raw in (*map(receipt, range(5)), *account_notices())]
    assert "spam" not in {verdict.label for verdict in verdicts}
    assert sum(verdict.log_odds > 2 for verdict in verdicts) > 10  # It is the caution that saves them.
    assert {wary.score(phishing(n)).label for n in range(200, 220)} == {"spam"}


def test_the_caution_is_explained_and_ends_once_the_kind_is_known(wary):
    def told():
        message, envelope = (
            wary.judge.read(receipt(99).replace(b"lamps and", b"chairs, two desks and")),
            Envelope("test"),
        )
        return " ".join(reasons(Case(wary.judge, message, wary.judge.verdict(message, envelope), envelope)))

    assert "next to no good mail of this kind (HTML mail" in told()
    for n in range(30):
        wary.learn(receipt(n), False)
    assert ("next to no" in told(), wary.judge.memory.classifier.unfamiliar_kinds()) == (False, ["notice"])


def test_spam_gains_nothing_by_a_form_that_the_model_has_never_seen(make_filter):
    site, text = make_filter(), spam(1).partition(b"\n\n")[2].decode() + "Tremendous savings await shrewd buyers"
    verdict = site.score(designed("deals@pills.example", "FREE bonus", text, "casino.example"))
    assert (verdict.label, verdict.site.unfamiliar) == ("spam", "")


def test_status_names_the_kinds_of_good_mail_that_are_lacking(start_daemon):
    daemon = start_daemon()
    train(daemon)
    assert daemon.call("/v1/status")["unfamiliar_kinds"] == ["html", "notice"]
    assert b"newsletters and receipts; short notices" in daemon.cli("status").stdout


@pytest.mark.parametrize("each", [0, 30])
def test_a_dmarc_failure_counts_from_the_first_day_if_the_domain_asks_for_that(make_filter, each):
    site = make_filter(each, **TRUSTING)
    plain, lenient, *strict = (
        site.score(head + ham(1)) for head in (b"", *(FAILED % p for p in (b"none", b"reject", b"quarantine")))
    )
    assert lenient.score == plain.score == site.score((FAILED % b"reject").replace(b"mx;", b"forger;") + ham(1)).score
    for verdict in strict:
        assert verdict.score > plain.score + 1.5 and verdict.label != "spam"
        assert shares(verdict)["sender"] > 1.5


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
        PASSED + receipt(1).replace(b"lamps1.example", b"example.org"),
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
