import time
from email.utils import formatdate

import pytest

from spamd.evaluation.scratch import Scratch
from spamd.settings.schema import Feedback, Policy, Settings, Users
from spamd.verdict import Envelope
from tests.sample_mail import ham, spam

SENT = "From: sales@example.org\nTo: Buyer <Buyer@Shop.example>\nMessage-ID: <1@example.org>\n{}Subject: Offer\n\nHi\n"
SIGNED = "Authentication-Results: mx; dkim=pass header.d=shop.example\n"
ANSWER = "In-Reply-To: <1@example.org>\n"


@pytest.fixture
def site():
    policy = Policy(authserv_ids=["mx"], deny=["denied@shop.example"])
    scratch = Scratch(Settings(policy=policy, users=Users(domains=["example.org", "example.net"])), slot_bits=16)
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
        ("REFERENCES: <0@shop.example>\r\n\t<1@example.org> <2@shop.example>\n", "buyer@shop.example", "REPLY"),
        (SIGNED, "Buyer <BUYER@shop.example>", "CORRESPONDENT"),
        (ANSWER, "stranger@shop.example", "LOOKS"),
        (SIGNED + ANSWER, "stranger@shop.example", "LOOKS"),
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
        "Date: Mon, 06 Jan 2020 10:00:00 +0000",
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


@pytest.mark.parametrize(
    "poster", ["From: sales@example.org", "From: Sales via Chess <chess@club.example>\nReply-To: sales@example.org"]
)
def test_a_list_may_send_the_post_back_before_the_sweep_finds_it(site, poster):
    echo = site.judge.read(f"{poster}\nMessage-ID: <1@example.org>\nList-Id: <chess.club.example>\n\n".encode())
    marks = site.judge.correspondence.of_list_mail(echo.parsed.head, ["sales", "support"])
    assert [mark.owner for mark in marks] == ["sales"]
    store(site, marks)
    send(site, "Cc: chess@club.example\n")
    senders = "chess@club.example", "x@club.example", "buyer@shop.example"
    assert [rule(site, spammy(ANSWER, sender)) for sender in senders] == ["LOOKS"] * 3


def test_only_the_address_written_to_can_answer_however_mild_the_message(site):
    send(site, recipients=["friend@gmail.com"])
    senders = "friend@gmail.com", "other@gmail.com", "desk@helpdesk.example"
    answers = (f"{ANSWER}From: {sender}\n\nThanks.\n".encode() for sender in senders)
    assert [rule(site, raw) for raw in answers] == ["REPLY", "LOOKS", "LOOKS"]


def test_mail_to_a_tagged_address_may_be_answered_without_the_tag(site):
    send(site, recipients=["help+12@shop.example"])
    rules = [rule(site, spammy(ANSWER, f"{name}@shop.example")) for name in ("help+12", "help", "help+13")]
    assert rules == ["REPLY", "REPLY", "LOOKS"]


@pytest.mark.parametrize("colleague", ["boss@example.org", "boss@hq.example.org", "boss@example.net"])
def test_a_colleague_who_was_copied_needs_a_signature(site, colleague):
    send(site, f"Cc: {colleague}\n")
    signed = SIGNED.replace("shop.example", colleague.partition("@")[2])
    assert [rule(site, spammy(x, colleague)) for x in (ANSWER, signed + ANSWER)] == ["LOOKS", "CORRESPONDENT"]


def test_the_domain_that_a_user_writes_from_is_their_own_without_any_setting():
    site = Scratch(Settings(), slot_bits=12)
    send(site, "Cc: boss@example.org\n")
    assert [rule(site, spammy(ANSWER, each)) for each in ("buyer@shop.example", "boss@example.org")] == ["REPLY", "NOT"]


@pytest.mark.parametrize("sender", ["new@shop.example", "buyer+2@shop.example", '"buyer"@shop.example (again)'])
def test_a_reported_spammer_gains_nothing_by_a_new_address(site, sender):
    send(site)
    site.learn(spammy(SIGNED + ANSWER), True, "sales")
    assert rule(site, spammy(SIGNED + ANSWER, sender, n=2)) == "LOOKS"


@pytest.mark.parametrize(
    "spelt",
    [
        "buyer@shop.example (Buyer)",
        '"buyer"@shop.example',
        "Buyer < buyer@shop.example. >",
        "Buyer <buyer@shop.example> (<x@other.example>)",
        f"buyer@shop.example ({'filler ' * 60})",
        "buyer@shop.example (=?utf-8?q?=29_x=40other.example?=)",
    ],
)
def test_a_report_holds_however_the_spammer_spelt_his_address(site, spelt):
    send(site)
    assert rule(site, spammy(ANSWER, spelt)) == "REPLY"
    site.learn(spammy(ANSWER, spelt), True, "sales")
    assert rule(site, spammy(ANSWER, n=2)) == "LOOKS"


@pytest.mark.parametrize(
    ("author", "is_own"), [("desk@example.org", True), ("x@evil.example", False), ("sales@evil.example", False)]
)
def test_a_strangers_message_in_sent_is_not_the_users_own(site, author, is_own):
    raw = SENT.format("").replace("sales@example.org", author).encode()
    assert bool(list(site.judge.correspondence.of_sent(raw, "sales", None))) == is_own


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
