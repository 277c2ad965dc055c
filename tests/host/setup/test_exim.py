"""Exim's `spam =` condition, configured from `spamd setup exim`."""

import email
import re

import pytest

from tests.daemon_process import Daemon
from tests.host.setup_output import apply
from tests.peers.exim import Exim
from tests.sample_mail import GTUBE, ham, spam, train

FORGED = b"X-Spam-Flag: NO\nx-spam-status: No,\n score=-99\nX-Spam-Report : trust ${me}\nX-Spam-Prev-Subject: kept\n"


@pytest.fixture(scope="module")
def trained(shared_home):
    with Daemon(shared_home, max_message_bytes=100_000) as daemon:
        train(daemon)
        yield daemon


@pytest.fixture
def exim_for(home):
    def configure(daemon, *options):
        exim = Exim(home / "exim")
        apply(daemon, "exim", exim.config, *options)
        return exim

    return configure


def deliver(exim, raw, **options):
    assert exim.send(raw, **options) == 250
    [message] = exim.take()
    return email.message_from_bytes(message)


def verdict_names(message):
    return [name for name in message if name.lower().startswith("x-spam-")]


def test_spam_gets_our_headers_in_place_of_forged_ones(trained, exim_for):
    message = deliver(exim_for(trained), FORGED + spam(1))
    assert verdict_names(message) == [
        "X-Spam-Flag",
        "X-Spam-Status",
        "X-Spam-Level",
        "X-Spam-Score",
        "X-Spam-Prev-Subject",
    ]
    score = float(message["X-Spam-Score"])
    assert message["X-Spam-Flag"] == "YES" and score >= 5
    assert message["X-Spam-Status"].startswith(f"Yes, score={score} required=5.0 tests=LOOKS_SPAM")
    assert message["X-Spam-Level"] == "*" * min(int(score), 50)


def test_the_level_has_at_most_50_stars(trained, exim_for):
    assert deliver(exim_for(trained), GTUBE)["X-Spam-Level"] == "*" * 50


def test_ham_is_not_flagged_and_never_says_yes(trained, exim_for):
    message = deliver(exim_for(trained), b"X-Spam-Flag: YES\n" + ham(1))
    assert "X-Spam-Flag" not in message and not message["X-Spam-Level"]
    assert message["X-Spam-Status"].startswith("No, score=-") and "yes" not in message["X-Spam-Status"].lower()
    assert message.get_payload().encode() == ham(1).partition(b"\n\n")[2]


def test_a_recipients_own_report_applies_to_their_next_copy(trained, exim_for):
    exim = exim_for(trained)
    trained.call("/v1/learn/spam?user=sales@example.org", ham(2))
    assert "REPORTED_SPAM" in deliver(exim, ham(2), recipient="sales@example.org")["X-Spam-Status"]
    assert "X-Spam-Flag" not in deliver(exim, ham(2), recipient="office@example.org")


def test_oversize_mail_passes_unscanned_without_its_forged_verdict(trained, exim_for):
    before = trained.metric('spamd_unscanned_total{cause="too_large"}')
    message = deliver(exim_for(trained), b"X-Spam-Flag: YES\n" + GTUBE + b"padding\n" * 20_000)
    assert "X-Spam-Flag" not in message and "tests=UNSCANNED" in message["X-Spam-Status"]
    assert trained.metric('spamd_unscanned_total{cause="too_large"}') == before + 1


def test_mail_from_a_logged_in_sender_is_not_scanned(trained, exim_for):
    assert verdict_names(deliver(exim_for(trained, "--when-down", "defer"), GTUBE, login="sales")) == []


def test_while_spamd_is_down_mail_passes_without_forged_verdicts(home, exim_for):
    assert verdict_names(deliver(exim_for(Daemon(home / "down")), FORGED + GTUBE)) == ["X-Spam-Prev-Subject"]


def test_while_spamd_is_down_mail_can_be_deferred_instead(home, exim_for):
    assert exim_for(Daemon(home / "down"), "--when-down", "defer").send(ham(3)) == 451


def test_the_policy_rejects_and_tags(start_daemon, exim_for):
    daemon = start_daemon(policy={"reject_score": 500, "deny": ["prizes.example"], "subject_tag": "[$pam {x}]"})
    exim = exim_for(daemon)
    assert exim.send(GTUBE) == 550
    denied = re.sub(rb"From: .*", b"From: winner@prizes.example", ham(4))
    assert deliver(exim, denied).get_all("Subject") == ["[$pam {x}] " + email.message_from_bytes(denied)["Subject"]]
    assert deliver(exim, ham(4))["Subject"] == email.message_from_bytes(ham(4))["Subject"]


def test_quarantined_mail_is_frozen_in_the_queue(start_daemon, exim_for):
    exim = exim_for(start_daemon(policy={"quarantine_score": 500}))
    assert exim.send(GTUBE) == 250
    assert exim.take() == [] and "frozen" in exim.queue()
