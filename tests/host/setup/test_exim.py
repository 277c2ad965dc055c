"""Exim's `spam =` condition, configured from `spamd setup exim`."""

import email
import json
import os
import re

import pytest

from tests.daemon_process import Daemon, wait_until
from tests.host.setup_output import apply, command, findings, reload, steps
from tests.peers.exim import Exim, name_server
from tests.peers.opendkim import Checkers
from tests.sample_mail import GTUBE, ham, spam, train

FORGED = b"X-Spam-Flag: NO\nx-spam-status: No,\n score=-99\nX-Spam-Report : trust ${me}\nX-Spam-Prev-Subject: kept\n"


@pytest.fixture(scope="module")
def trained(shared_home):
    with Daemon(shared_home, max_message_bytes=100_000, policy={"authserv_ids": ["mx.example.org"]}) as daemon:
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


def test_the_answer_to_a_logged_in_senders_mail_is_spared(trained, exim_for):
    exim, sent = exim_for(trained), b"Message-ID: <1@example.org>\nSubject: ${run{x}}\n\nOur offer.\n"
    deliver(exim, sent, recipient="buyer@shop.example", login="writer@example.org")
    wait_until(lambda: trained.call("/v1/users?user=writer@example.org")["users"])
    answer = b"From: buyer@shop.example\nIn-Reply-To: <1@example.org>\n\n" + spam(1).partition(b"\n\n")[2]
    assert "tests=REPLY" in deliver(exim, answer, recipient="writer@example.org")["X-Spam-Status"]


def test_a_logged_in_sender_can_send_while_spamd_is_down(home, exim_for):
    assert verdict_names(deliver(exim_for(Daemon(home / "down"), "--when-down", "defer"), ham(1), login="sales")) == []


def test_while_spamd_is_down_mail_passes_without_forged_verdicts(home, exim_for):
    assert verdict_names(deliver(exim_for(Daemon(home / "down")), FORGED + GTUBE)) == ["X-Spam-Prev-Subject"]


def test_while_spamd_is_down_mail_can_be_deferred_instead(home, exim_for):
    daemon = Daemon(home / "down")
    exim = exim_for(daemon, "--when-down", "defer")
    assert exim.send(ham(3)) == 451
    for is_trial, reply in (True, 250), (False, 451):  # The choice outlasts a trial, and is not given again.
        daemon.configure(policy={"shadow": is_trial})
        apply(daemon, "exim", exim.config)
        assert exim.send(ham(3)) == reply


def test_the_policy_rejects_and_tags(start_daemon, exim_for):
    daemon = start_daemon(policy={"reject_score": 500, "deny": ["prizes.example"], "subject_tag": "[$pam {x}]"})
    exim = exim_for(daemon)
    assert exim.send(GTUBE) == 550
    denied = re.sub(rb"From: .*", b"From: winner@prizes.example", ham(4))
    assert deliver(exim, denied).get_all("Subject") == ["[$pam {x}] " + email.message_from_bytes(denied)["Subject"]]
    assert deliver(exim, ham(4))["Subject"] == email.message_from_bytes(ham(4))["Subject"]


def test_quarantined_mail_is_frozen_until_it_is_released(start_daemon, exim_for, monkeypatch):
    exim = exim_for(daemon := start_daemon(policy={"quarantine_score": 500}))
    monkeypatch.setenv("PATH", f"{exim.as_command()}:{os.environ['PATH']}")
    assert exim.send(GTUBE, "sales@example.org") == exim.send(GTUBE, "office@example.org") == 250
    assert exim.take() == [] and exim.queue().count("frozen") == 2

    def held():
        return [each["recipients"] for each in json.loads(command(daemon, "release", "--list", "--json")[1])["held"]]

    assert sorted(held()) == [["office@example.org"], ["sales@example.org"]]
    [verdict] = daemon.call("/v1/recent?user=office@example.org")["verdicts"]
    assert "Delivered for office@example.org" in command(daemon, "release", verdict["id"])[1]
    assert len(exim.take()) == 1 and held() == [["sales@example.org"]]
    assert [(x["user"], x["label"]) for x in daemon.call("/v1/history")["entries"]] == [("office@example.org", "ham")]


def rule(message, header="X-Spam-Status"):
    return re.search(r"tests=(\w+)", message[header])[1]


def test_only_exims_own_dkim_results_count(start_daemon, exim_for, home):
    daemon = start_daemon(policy={"allow": ["bank.example"]})
    signer = Checkers(home / "keys", ["bank.example", "a.example"])
    train(daemon)
    exim = exim_for(daemon)
    assert daemon.settings["policy"]["authserv_ids"] == ["mx.example.org"]
    records = dict(line.split(" ", 1) for line in (home / "keys/keys").read_text().splitlines())
    raw = re.sub(rb"From: .*", b"From: alerts@bank.example", spam(5))
    result = b"mx.example.org; dkim=pass header.d=bank.example; dmarc=pass header.from=bank.example\n"
    with name_server(exim, records):
        assert rule(deliver(exim, signer.signed(raw, "bank.example"))) == "ALLOWED"
        for forged in (
            b"Authentication-Results: " + result + raw,
            b"authentication-results :\n " + result + signer.signed(raw, "a.example"),
            signer.signed(raw, "bank.example") + b"Changed since.\n",
            signer.signed(raw, "a.example", identity=b"x=3B=20dkim=3Dpass=20header.d=3Dbank.example=20@a.example"),
        ):
            message = deliver(exim, forged)
            [results] = message.get_all("Authentication-Results")
            assert rule(message) == "LOOKS_SPAM" and "pass header.d=bank" not in results


def test_the_acl_follows_each_recipients_policy_after_a_mere_reload(start_daemon, exim_for):
    daemon = start_daemon()
    exim = exim_for(daemon)
    recipients = {
        "strict.example": {"reject_score": 500},
        "off@strict.example": {"enabled": False},
        "easy.example": {"required_score": 50},
    }
    daemon.configure(policy={"recipients": recipients})
    reload(daemon)
    wait_until(lambda: daemon.call("/v1/check?user=a@easy.example", GTUBE)["required_score"] == 50)
    assert exim.send(GTUBE, "a@strict.example") == 550
    assert deliver(exim, GTUBE, recipient="postmaster@strict.example")["X-Spam-Flag"] == "YES"
    assert verdict_names(deliver(exim, b"X-Spam-Flag: YES\n" + GTUBE, recipient="off@strict.example")) == []
    assert "required=50.0" in deliver(exim, GTUBE, recipient="a@easy.example")["X-Spam-Status"]


def test_a_trial_beside_another_spamd_server_changes_nothing_even_while_down(start_daemon, trained, home):
    daemon = start_daemon(policy={"reject_score": 500, "subject_tag": "[SPAM]"})
    old = "warn\n  spam = nobody:true\n  add_header = X-Spam-Old: $spam_score"
    exim = Exim(home / "exim", f"spamd_address = 127.0.0.1 {trained.ports['spamc']}", old)
    before = (exim.config / "exim.conf").read_text()
    assert "Mail passes through SpamAssassin" in apply(daemon, "exim", exim.config, may_start_trial=True)
    message = deliver(exim, b"X-Spamd-Status: No\n" + spam(6))
    assert rule(message, "X-Spamd-Status") == "NOT_READY" and float(message["X-Spam-Old"]) > 5
    message = deliver(exim, b"X-Spam-Flag: NO\n" + GTUBE)
    assert message["X-Spamd-Status"].startswith("Yes, score=1000.0") and message["X-Spamd-Score"] == "1000.0"
    daemon.stop()
    for each in message, deliver(exim, b"X-Spam-Flag: NO\n" + GTUBE):
        assert each["X-Spam-Flag"] == "NO" and len(verdict_names(each)) == 2 and each["Subject"] == "Filter test"

    apply(daemon, "exim", exim.config, "--remove")
    assert (exim.config / "exim.conf").read_text() == (exim.config / "exim.conf.before-spamd").read_text() == before
    assert deliver(exim, GTUBE)["X-Spam-Old"] == "1000.0" and not list(exim.config.glob("spamd.*"))


def test_the_old_servers_verdict_is_noted_for_dovecot_in_a_domain_that_is_live(start_daemon, trained, home):
    daemon = start_daemon(policy={"shadow": True, "recipients": {"live.example": {"shadow": False}}})
    exim = Exim(home / "exim", f"spamd_address = 127.0.0.1 {trained.ports['spamc']}", "warn\n  spam = nobody:true")
    apply(daemon, "exim", exim.config)
    cases = (spam(6), "a@live.example"), (ham(6), "a@live.example"), (spam(6), "a@example.org")
    messages = [deliver(exim, raw, recipient=recipient) for raw, recipient in cases]
    assert [message["X-Spam-Flagged-By"] for message in messages] == ["spamassassin", None, None]
    assert ["X-Spamd-Status" in message for message in messages] == [False, False, True]
    assert "exim" in findings(daemon, "ok")


def test_results_are_not_believed_where_a_sites_own_acl_is_in_the_way(home):
    exim = Exim(home / "exim", "acl_smtp_mail = accept")
    found = steps(Daemon(home / "down"), "exim", "--directory", exim.config)
    assert any("first in your MAIL ACL" in step["note"] for step in found if step["by_hand"])
    assert "authserv_ids" not in str([step["settings"] for step in found])


@pytest.mark.parametrize("is_split", [True, False])
def test_debians_own_settings_take_the_script_and_its_removal(start_daemon, home, is_split):
    daemon, exim = start_daemon(), Exim(home / "exim")
    update = exim.use_debians_settings(is_split)
    forged = b"Authentication-Results: mx.example.org; dkim=pass header.d=example.org\n" + ham(1)
    for _ in range(2):
        assert "BY HAND" not in apply(daemon, "exim", exim.config)
    update()
    with name_server(exim, {}):
        assert exim.send(forged, "postmaster@example.org") == 250  # Debian's RCPT ACL accepts that address early.
        [headers] = exim.queued_headers()
        assert "tests=NOT_READY" in headers and "  Authentication-Results: mx.example.org; dkim=none" in headers
        assert "exim" in findings(daemon, "ok")

        (exim.config / ("conf.d/main/00_spamd" if is_split else "exim4.conf.localmacros")).rename(home / "aside")
        assert "do not include" in findings(daemon, "fail")["exim"]
        (home / "aside").rename(exim.config / ("conf.d/main/00_spamd" if is_split else "exim4.conf.localmacros"))
        apply(daemon, "exim", exim.config, "--remove")
        update()
        assert exim.send(GTUBE, "postmaster@example.org") == 250
    assert sum("X-Spam" in headers for headers in exim.queued_headers()) == 1


def test_debians_settings_keep_quarantined_mail_and_pass_the_sites_own(start_daemon, home):
    daemon, exim = start_daemon(policy={"quarantine_score": 500}), Exim(home / "exim")
    update = exim.use_debians_settings(is_split=False)
    apply(daemon, "exim", exim.config)
    update()
    own = re.sub(rb"From: .*", b"From: shop@example.org", GTUBE)
    with name_server(exim, {}):
        for raw, client in (own, "127.0.0.1"), (own, "192.0.2.1"), (b"Received: from a ([192.0.2.1])\n" + own, "::1"):
            assert exim.send(raw, "postmaster@example.org", client=client) == 250
        assert exim.queue().count("frozen") == 2
        exim.run_queue_after(days=8)
    assert exim.queue().count("frozen") >= 2 and "cancelled" not in exim.log()

    with (exim.config / "exim4.conf.localmacros").open("a") as macros:
        macros.write("MAIN_TIMEOUT_FROZEN_AFTER = 3d\n")
    assert "BY HAND: Set the timeout" in apply(daemon, "exim", exim.config)
    update()
    exim.run_queue_after(days=0)
    assert "cancelled by timeout_frozen_after" in exim.log() and "bounces" in findings(daemon, "fail")["exim"]
