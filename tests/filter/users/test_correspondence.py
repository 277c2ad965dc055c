import time
from email.utils import formatdate

import pytest

from spamd.evaluation.scratch import Scratch
from spamd.filter.verdict import Envelope
from spamd.settings.schema import Feedback, Policy, Settings
from tests.sample_mail import ham, spam

SENT = "From: sales@example.org\nTo: Buyer <Buyer@Shop.example>\nMessage-ID: <1@example.org>\n{}Subject: Offer\n\nHi\n"
SIGNED = "Authentication-Results: mx; dkim=pass header.d=shop.example\n"
ANSWER = "In-Reply-To: <1@example.org>\n"


@pytest.fixture
def site():
    scratch = Scratch(Settings(policy=Policy(authserv_ids=["mx"], deny=["denied@shop.example"])), slot_bits=16)
    for n in range(25):
        scratch.learn(ham(100 + n), False)
        scratch.learn(spam(100 + n), True)
    return scratch


def store(site, listings):
    with site.writer.changing():
        site.writer.lists.add(listings)


def send(site, headers="", recipients=None):
    store(site, site.judge.correspondence.of_sent(SENT.format(headers).encode(), "sales", recipients))


def spammy(headers, sender="buyer@shop.example", n=1):
    return f"{headers}From: {sender}\nSubject: Re: Offer {n}\n\n".encode() + spam(n).partition(b"\n\n")[2]


def rule(site, raw, user="sales"):
    return site.score(raw, user).rule.partition("_")[0]


@pytest.mark.parametrize(
    ("headers", "sender", "expected"),
    [
        (ANSWER, "buyer@shop.example", "REPLY"),
        ("REFERENCES: <0@shop.example>\r\n\t<1@example.org> <2@shop.example>\n", "desk@eu.shop.example", "REPLY"),
        (SIGNED, "Buyer <BUYER+x@shop.example>", "CORRESPONDENT"),
        ("", "buyer@shop.example", "LOOKS"),
        (SIGNED, "stranger@shop.example", "LOOKS"),
        (ANSWER, "buyer@elsewhere.example", "LOOKS"),
        (ANSWER, "buyer@shop.example, x@elsewhere.example", "LOOKS"),
        ("In-Reply-To: <2@example.org>\n", "buyer@shop.example", "LOOKS"),
        (f"Authentication-Results: mx; dmarc=fail header.from=shop.example\n{ANSWER}", "buyer@shop.example", "LOOKS"),
        (f"{SIGNED}{ANSWER}List-Id: <a.shop.example>\n", "buyer@shop.example", "LOOKS"),
        (ANSWER, "denied@shop.example", "DENIED"),
    ],
)
def test_what_counts_as_an_answer(site, headers, sender, expected):
    send(site)
    raw = spammy(headers, sender)
    assert rule(site, raw) == expected
    assert (site.score(raw, "sales").label == "ham") == (expected in ("REPLY", "CORRESPONDENT"))
    assert rule(site, raw, "support") in ("LOOKS", "DENIED")


@pytest.mark.parametrize(
    "header",
    [
        "Auto-Submitted: auto-replied",
        "PRECEDENCE: Bulk",
        "X-Autoreply: yes",
        "Content-Type: multipart/report; report-type=disposition-notification",
        "Subject: Unsubscribe",
        "Resent-From: sales@example.org",
        f"Date: {formatdate(time.time() - 400 * 86400)}",
    ],
)
def test_automatic_and_old_mail_makes_nobody_a_correspondent(site, header):
    send(site, f"{header}\n")
    assert not site.writer.lists.sizes()


def test_a_sent_folders_mail_counts_from_its_date_and_includes_blind_copies(site):
    send(site, f"Auto-Submitted: no\nDate: {formatdate(time.time() - 100 * 86400)}\nBcc: desk@shop.example\n")
    assert [rule(site, spammy(x, "desk@shop.example")) for x in (ANSWER, SIGNED)] == ["LOOKS", "CORRESPONDENT"]
    assert "shop" not in str(site.writer.lists.of_owner("sales"))


@pytest.mark.parametrize("address", ["dev@lists.club.example", "club-users@club.example", "club@googlegroups.com"])
def test_an_id_that_went_to_a_list_proves_nothing(site, address):
    send(site, recipients=["buyer@shop.example", address])
    assert [rule(site, spammy(ANSWER, sender)) for sender in (address, "buyer@shop.example")] == ["LOOKS"] * 2


def test_an_id_that_comes_back_from_a_list_proves_nothing(site):
    send(site, recipients=["chess@club.example"])
    assert rule(site, spammy(ANSWER, "chess@club.example")) == "REPLY"
    echo = site.judge.read(SENT.format("List-Post: <mailto:chess@club.example>\n").encode())
    store(site, site.judge.correspondence.of_list_mail(echo.parsed.head, ["sales", "support"]))
    send(site, recipients=["chess@club.example"])
    assert rule(site, spammy(ANSWER, "chess@club.example")) == "LOOKS"


def test_an_answer_from_another_domain_is_spared_until_a_list_has_published_the_id(site):
    words = (b"From: desk@helpdesk.example\n\n" + b" ".join(spam(1).split()[-n:]) for n in range(1, 100))
    doubtful = next(raw for raw in (ANSWER.encode() + each for each in words) if site.score(raw).label == "spam")
    send(site)
    assert [rule(site, doubtful, user) for user in ("sales", "support")] == ["REPLY", "LOOKS"]
    echo = site.judge.read(SENT.format("List-Id: <chess.club.example>\n").encode())
    store(site, site.judge.correspondence.of_list_mail(echo.parsed.head, ["sales"]))
    assert rule(site, doubtful) == "LOOKS"


def test_the_users_report_wins_for_that_sender_until_they_take_it_back(site):
    send(site)
    first, second = spammy(SIGNED + ANSWER), spammy(SIGNED + ANSWER, n=2)
    site.learn(first, True, "sales")
    assert [rule(site, raw) for raw in (first, second)] == ["REPORTED", "LOOKS"]
    site.learn(first, False, "sales")
    assert rule(site, second) == "REPLY"


def test_one_copy_for_several_is_spared_for_the_one_who_wrote(site):
    send(site)
    envelope = Envelope("milter", recipients=["support", "sales"])
    assert site.judge.verdict(site.judge.read(spammy(ANSWER)), envelope).rule == "REPLY"


def test_it_can_be_switched_off():
    site = Scratch(Settings(feedback=Feedback(correspondent_days=0)), slot_bits=12)
    send(site)
    assert not site.writer.lists.sizes()
