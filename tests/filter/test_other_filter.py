"""What policy.other_filter's verdict, and the site's own networks, do to mail of which the model is sure or not."""

import pytest

from spamd.verdict import Envelope
from tests.sample_mail import ham, spam

PLAIN = b"From: desk@shop.example\nSubject: Hello\n\nHello\n"
SPAMASSASSIN = b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.1 required=5.0 tests=URIBL_BLACK autolearn=no\n"
OURS = b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=5.0 required=5.0 tests=LOOKS_SPAM\n\tautolearn=no version=1\n"


def verdict(scratch, raw, **envelope):
    return scratch.judge.verdict(scratch.judge.read(raw), Envelope("milter", **envelope))


@pytest.mark.parametrize(
    ("name", "head", "counts"),
    [
        ("spamassassin", SPAMASSASSIN, True),
        ("spamassassin", b"x-spam-flag: yes\r\n", True),
        ("spamassassin", b"X-Spam-Status: No\nX-Spam-Flag: NO\n" + SPAMASSASSIN, True),
        ("spamassassin", OURS + SPAMASSASSIN, True),
        ("spamassassin", OURS + b"X-Spam-Flagged-By: spamassassin\n", True),
        ("spamassassin", OURS, False),
        ("spamassassin", b"X-Spam: Yes\n", False),
        ("rspamd", b"X-Spam: No\nX-Spam: Yes\n", True),
        ("rspamd", b"X-Rspamd-Action: add header\n", True),
        ("rspamd", b"X-Rspamd-Action: no action\n", False),
        ("amavis", b"X-Spam-Status: Yes, score=9 tagged_above=2 required=6.3\n", True),
        ("bogofilter", b"X-Bogosity: Spam, tests=bogofilter\n", True),
        ("bogofilter", b"X-Bogosity: Unsure, tests=bogofilter\n", False),
        (None, SPAMASSASSIN, False),
    ],
)
def test_only_the_named_filters_spam_verdict_counts(make_filter, name, head, counts):
    found = verdict(make_filter(each=0, policy={"other_filter": name}), head + PLAIN)
    assert (found.label, found.rule) == (("spam", "OTHER_FILTER") if counts else ("unsure", "NOT_READY"))


def test_it_decides_only_where_nothing_surer_does(make_filter):
    policy = {"other_filter": "spamassassin", "reject_score": 6, "recipients": {"sales": {"allow": ["shop.example"]}}}
    scratch = make_filter(policy=policy)
    assert verdict(scratch, PLAIN).label != "spam"
    flagged = verdict(scratch, SPAMASSASSIN + PLAIN)
    assert (flagged.rule, flagged.score, flagged.action) == ("OTHER_FILTER", 5, "deliver")
    assert verdict(scratch, SPAMASSASSIN + PLAIN, user="sales").rule == "ALLOWED"
    assert verdict(scratch, SPAMASSASSIN + ham(1)).rule == "LOOKS_HAM"
    assert verdict(scratch, b"X-Spam-Status: No, score=-99\n" + spam(1)).score == verdict(scratch, spam(1)).score > 5
    scratch.learn(PLAIN, False)
    assert verdict(scratch, SPAMASSASSIN + PLAIN).label == "ham"


@pytest.mark.parametrize(
    ("client", "received", "is_own"),
    [
        ("10.0.0.7", "by app (Postfix, from userid 33); Mon, 6 Jan 2025 09:00:00 +0000", True),
        ("10.0.0.7", "from web ([10.0.0.8]) by relay\nReceived: from localhost ([IPv6:::1]) by web", True),
        ("10.0.0.7", "from mail.example ([192.0.2.1]) by gateway", False),
        ("10.0.0.7", "from mail.example ([IPv6:2001:DB8::1]) by gateway", False),
        ("10.0.0.7", "from mail.example (192.0.2.1) by gateway\nReceived: from web ([10.0.0.8])", False),
        ("192.0.2.1", "from web ([10.0.0.8]) by relay", False),
    ],
)
def test_the_sites_own_mail_is_spared_but_not_what_its_gateway_relays(make_filter, client, received, is_own):
    scratch = make_filter(policy={"own_networks": ["10.0.0.0/8"], "other_filter": "spamassassin"})
    head, envelope = f"Received: {received}\n".encode(), {"client_address": client, "recipients": ["a@example.org"]}
    own_sender = b"From: shop@www.example.org\n" + spam(1).partition(b"\n")[2]
    rules = [verdict(scratch, head + raw, **envelope).rule for raw in (own_sender, SPAMASSASSIN + PLAIN, spam(1))]
    assert rules == (["OWN_MAIL", "OWN_MAIL"] if is_own else ["LOOKS_SPAM", "OTHER_FILTER"]) + ["LOOKS_SPAM"]
