"""The sentences that explain a verdict."""

import asyncio
import re
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from spamd.filter.explaining.reasons import Case, reasons
from spamd.filter.lookup.one_message import about_message
from spamd.filter.service import Filter
from spamd.settings.schema import Settings
from spamd.verdict import Envelope
from tests.daemon_process import Daemon
from tests.sample_mail import GTUBE, ham, spam, train

PHISH = (
    b'From: "help@bank.example.com" <x@evil.example.net>\nSubject: =?utf-8?q?URGENT:_claim_cash?=\n'
    b"Content-Type: text/html\nContent-Transfer-Encoding: 8bit\n\n<table bgcolor=#f6f6f6><tbody><tr><td>"
    b"Act now, this exclusive offer expires at midnight! Guaranteed profit: double your bitcoin overnight! "
    b'Send your bank details to receive your cash instantly. <a href="https://login.evil.org/a">www.bank.com</a>'
)


def told(scratch, raw, user=None, recipients=()):
    message, envelope = scratch.judge.read(raw), Envelope("test", user, recipients=recipients)
    return reasons(Case(scratch.judge, message, scratch.judge.verdict(message, envelope), envelope))


def test_phishing_is_explained_by_its_sender_links_and_words_and_not_by_its_markup(make_filter):
    sentences = told(make_filter(), PHISH)
    text = " ".join(sentences)
    assert re.fullmatch(r"It is spam for the site, with \d+\.\d points\. Spam starts at 5\.", sentences[0])
    assert "Nothing vouches that it comes from evil.example.net" in text
    assert "name shows help@bank.example.com" in text
    assert "A link that reads as bank.com leads to evil.org." in sentences
    phrases = re.findall("“(.*?)”", text)
    assert phrases and all(phrase in "urgent: claim cash " + PHISH.decode().lower() for phrase in phrases)
    assert not re.search("bgcolor|8bit|tbody|=\\?", text)


def test_words_that_were_never_seen_are_typical_of_nothing(make_filter):
    raw = b"Subject: xqzclaimwvkj\n\nzvxlottqkwjh qkjbitcwzvxq wzqprizxkvjq vjqmeetxzkwq\n"
    assert not [sentence for sentence in told(make_filter(), raw) if "typical" in sentence]


@pytest.mark.parametrize(
    ("results", "words"),
    [
        ("mx; dmarc=pass header.from=example.org", "DMARC vouches that it comes from example.org"),
        ("mx; dkim=pass header.d=example.org", "DKIM vouches that it comes from example.org"),
        ("mx; dkim=pass header.d=relay.example", "It is signed only by relay.example"),
        ("mx; dmarc=fail header.from=example.org", "failed that domain's DMARC check"),
        ("mx; dkim=none", "it passed neither DKIM nor DMARC"),
        ("forger; dmarc=pass header.from=example.org", "no DKIM or DMARC result that it can trust"),
    ],
)
def test_what_vouched_for_the_sender_is_named(make_filter, results, words):
    scratch = make_filter(each=0, policy={"authserv_ids": ["mx"]})
    assert words in " ".join(told(scratch, f"Authentication-Results: {results}\n".encode() + ham(1)))


def test_it_says_whose_verdict_it_is_and_where_their_spam_starts(make_filter):
    scratch = make_filter(policy={"recipients": {"sales": {"required_score": 500}}})
    text = " ".join(told(scratch, spam(1), recipients=["office", "sales"]))
    assert "unsure of it for sales" in text and "Spam starts at 500." in text and "shared one copy" in text
    assert "GTUBE test string" in told(scratch, GTUBE)[1]


def test_the_list_entry_is_named_and_so_is_one_that_wanted_a_voucher(make_filter):
    scratch = make_filter(each=0, policy={"deny": ["example.net"], "recipients": {"sales": {"allow": ["example.org"]}}})
    assert "The sender matches example.net on the deny list for everyone." in told(scratch, PHISH)
    assert "on the allow list for sales, but its From" in " ".join(
        told(scratch, ham(1).replace(b"From: ", b"From: <"), "sales")
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("reasons")) as daemon:
        train(daemon)
        yield daemon


def test_reports_are_told_with_who_and_when_but_a_user_is_not_told_the_others_names(site):
    copy = ham(1).replace(b"Message-ID: <", b"Message-ID: <next")
    for user in ("sales", "treasurer"):
        site.call(f"/v1/learn/spam?user={user}", ham(1))
    text = " ".join(site.call("/v1/explain?user=sales", copy)["reasons"])
    assert re.search(
        r"It is spam for sales.*The user sales reported a copy of it as spam on \d+ \w+ \d{4} at \d\d:", text
    )
    assert "1 other user treated it" in text and "treasurer" not in text
    assert "The site's shared model alone gives it" in text
    assert b"The user treasurer reported it as spam" in site.cli("explain", input=ham(1)).stdout


def test_only_the_administrator_hears_of_other_users_reports(make_filter):
    scratch = make_filter()
    scratch.learn(ham(1), True, "treasurer")

    async def ask(request, kind):
        return scratch.writer.history(request.selection, request.limit)

    service = Filter(Settings(), scratch.judge.memory, SimpleNamespace(ask=ask), Mock(), "token")
    for user in (None, "sales"):
        for may_know in (True, False):
            answer = asyncio.run(about_message(service, ham(1), Envelope("socket", user), for_administrator=may_know))
            assert bool(re.search("treasurer|other user", " ".join(answer["reasons"]))) == may_know


def test_a_recorded_verdict_keeps_its_reasons_after_the_model_has_changed(site):
    site.call("/v1/check?user=buyer", PHISH)
    [row] = site.call("/v1/recent?q=buyer")["verdicts"]
    assert row["reasons"][0].startswith("It was spam for buyer") and "leads to evil.org" in " ".join(row["reasons"])
    assert "Words in its subject that are typical of spam here" in " ".join(row["reasons"])
    site.call(f"/v1/recent/learn/ham?user=buyer&id={row['id']}", b"")
    later = site.call(f"/v1/recent/explain?id={row['id']}")
    assert (later["reasons"][0], later["reasons"][-1]) == (row["reasons"][0], row["reasons"][-1])
    assert "The user buyer reported it as good mail" in later["reasons"][1]
    now = site.call("/v1/explain?user=buyer", PHISH)
    assert later["next_copy"]["buyer"].items() <= now.items() and now["verdict"] == "ham"
    assert site.call(f"/v1/history/explain?id={later['lessons'][0]['id']}")["recorded"] == row["id"]


def test_a_lesson_is_explained_without_the_message(site):
    site.call("/v1/learn/spam", spam(77))
    lesson = site.call("/v1/history?limit=1")["entries"][0]
    answer = site.call(f"/v1/history/explain?id={lesson['id']}")
    assert answer["reasons"][0].startswith("The administrator taught it as spam on")
    assert (answer["score"], answer["recorded"]) == (site.call("/v1/explain", spam(77))["score"], None)
    assert "vouch" not in " ".join(answer["reasons"])  # Nothing is known of that.
    assert [site.request("GET", f"/v1/history/explain?id={bad}")[0] for bad in ("1", "x")] == [400, 400]
