"""The sentences that explain a verdict."""

import asyncio
import random
import re
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from spamd.filter.explaining.clues import shares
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
    order = ["The sender's name", "A link that", "Its From address", "It links to", "It resembles the spam"]
    assert all(map(str.startswith, sentences[1:], order))
    assert sentences[5].startswith("It resembles the spam that was taught here in its wording")
    assert "Its From address is x@evil.example.net." in sentences and "vouch" not in text
    assert "It links to evil.org, but its sender's address is at example.net." in sentences
    assert "name shows help@bank.example.com" in text
    assert "A link that reads as bank.com leads to evil.org." in sentences
    phrases = re.findall("“(.*?)”", text)
    assert phrases and all(phrase in "urgent: claim cash " + PHISH.decode().lower() for phrase in phrases)
    assert not re.search("bgcolor|8bit|tbody|=\\?", text)


def test_words_that_were_never_seen_are_typical_of_nothing(make_filter):
    raw = b"Subject: xqzclaimwvkj\n\nzvxlottqkwjh qkjbitcwzvxq wzqprizxkvjq vjqmeetxzkwq\n"
    assert not [sentence for sentence in told(make_filter(), raw) if "“" in sentence]


def test_a_quoted_phrase_occurs_in_a_lesson_of_that_kind(make_filter):
    scratch = make_filter()
    for make, kind in ((spam, "spam"), (ham, "good mail")):
        taught = b" ".join(map(make, range(1000, 1100))).decode().lower()
        head, body = make(900).split(b"\n\n")
        shuffled = b" ".join(random.Random(1).sample(body.split(), len(body.split())))
        [quoting] = [each for each in told(scratch, head + b"\n\n" + shuffled + b"\n" + body) if "“" in each]
        assert f"learned from {kind} here" in quoting
        assert all(phrase in taught and " " in phrase for phrase in re.findall("“(.*?)”", quoting))


def test_where_a_rule_decided_nothing_else_is_blamed(make_filter):
    scratch = make_filter()
    scratch.learn(PHISH, True)
    assert told(scratch, PHISH)[1:] == ["A copy of it was taught as spam, and that outweighs what it says."]
    assert "reported_spam" not in shares(scratch.score(PHISH, None))  # It was spam enough without the rule.
    scratch.learn(spam(901), False)
    assert "same score" not in " ".join(told(scratch, spam(901), "sales"))


def test_the_sentence_gives_the_points_of_the_table(make_filter):
    scratch = make_filter()
    for raw in (PHISH, ham(902)):
        sentence, table = told(scratch, raw)[-1], shares(verdict := scratch.score(raw, None))
        telling = sorted(points for points in table.values() if abs(points) >= 0.5)
        assert sorted(map(float, re.findall(r"\((.*?)\)", sentence))) == telling
        assert f"the starting point ({table['prior']:+.2f})" in sentence
        assert sum(table.values()) == pytest.approx(verdict.score)


def test_links_past_those_that_are_read_are_not_spoken_for(make_filter):
    links = [f"https://example.org/{n}" for n in range(20)] + ["https://evil.example/"]
    raw = "From: a@example.org\nContent-Type: text/html\n\n" + "".join(f'<a href="{to}">here</a>' for to in links)
    assert "own domain" not in " ".join(told(make_filter(), raw.encode()))


@pytest.mark.parametrize(
    ("results", "words"),
    [
        ("mx; dmarc=pass header.from=example.org", "DMARC vouches that it comes from example.org"),
        ("mx; dkim=pass header.d=example.org", "DKIM vouches that it comes from example.org"),
        ("mx; dkim=pass header.d=relay.example", "It is signed only by relay.example"),
        ("mx; dmarc=fail header.from=example.org", "failed that domain's DMARC check"),
        ("mx; dkim=none", "it passed neither DKIM nor DMARC"),
        ("forger; dmarc=pass header.from=example.org", "Its From address is"),
    ],
)
def test_what_vouched_for_the_sender_is_named(make_filter, results, words):
    scratch = make_filter(each=0, policy={"authserv_ids": ["mx"]})
    assert words in " ".join(told(scratch, f"Authentication-Results: {results}\n".encode() + ham(1)))


def test_it_says_whose_verdict_it_is_and_where_their_spam_starts(make_filter):
    scratch = make_filter(policy={"recipients": {"sales": {"required_score": 500}}})
    text = " ".join(told(scratch, spam(1), recipients=["office", "sales"]))
    assert (
        "unsure of it for all its recipients" in text
        and "that for sales" in text
        and "Spam starts at 500." in text
        and "shared one copy" in text
    )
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
    assert "as spam for 1 other user" in text and "treasurer" not in text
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
    assert row["gist"].startswith("The sender's name shows help@bank.example.com")
    site.call(f"/v1/recent/learn/ham?user=buyer&id={row['id']}", b"")
    later = site.call(f"/v1/recent/explain?id={row['id']}")
    assert (later["reasons"][0], later["reasons"][-1]) == (row["reasons"][0], row["reasons"][-1])
    assert "The administrator taught it as good mail for buyer" in " ".join(later["reasons"])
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


def test_a_malformed_from_line_is_explained_by_the_address_in_it(make_filter):
    raw = PHISH.replace(b'"help@bank.example.com"', b"Bank,")
    assert "It has no single, well-formed From address, though it names x@evil.example.net." in told(make_filter(), raw)
