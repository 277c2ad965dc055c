"""A real Postfix, configured from `spamd setup postfix`."""

import os
import random
import re
import signal
import smtplib
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from itertools import cycle

import pytest

from tests.daemon_process import Daemon, accepts, free_port, wait_until
from tests.host.setup_output import Service, apply, findings, settle
from tests.peers import require
from tests.peers.dovecot import Dovecot
from tests.peers.opendkim import Checkers
from tests.peers.postfix import Postfix
from tests.sample_mail import GTUBE, ham, spam, train

QUICK_RETRIES = "minimal_backoff_time = 1s\nmaximal_backoff_time = 1s\nqueue_run_delay = 1s\n"


def filtering(home, listener, **settings):
    return Service(home, [listener], **{"relay": f"smtp://127.0.0.1:{free_port()}"} | settings)


@pytest.fixture(scope="module")
def ready(shared_home):
    with Service(shared_home, ["milter"]) as daemon:
        train(daemon)
        yield daemon


def postconf(postfix, *arguments):
    settle(postfix.config)
    printed = subprocess.check_output([require("postconf"), "-c", postfix.config, *arguments], text=True).strip()
    settle(postfix.config)
    return printed


@pytest.mark.parametrize(
    ("listener", "options"), [("milter", []), ("smtp", []), ("lmtp", []), ("smtp", ["--hook", "proxy"])]
)
def test_each_hook_scans_once_and_holds_quarantined_mail(home, listener, options):
    postfix = Postfix(home / "postfix", "virtual_alias_maps = inline:{team@example.org=inbox@example.org}")
    with filtering(home, listener, policy={"quarantine_score": 500}) as daemon:
        apply(daemon, "postfix", postfix.config, *options)
        with postfix:
            postfix.send(b"X-Spam-Quarantine: YES\n" + ham(1), ["team@example.org"])
            [message] = postfix.take()
            assert message.count(b"X-Spam-Status: No") == 1 and b"Delivered-To: inbox@example.org" in message
            postfix.send(GTUBE)
            wait_until(lambda: [entry["queue_name"] for entry in postfix.queue()] == ["hold"])
            assert daemon.log.read_text().count(f"scan interface={listener}") == 2
            doctor = daemon.cli("doctor", "--postfix-directory", postfix.config)
            assert doctor.returncode == 0 and b"Mail reaches spamd" in doctor.stdout, doctor.stdout
            assert postfix.delivered() == [] and len(postfix.queue()) == 1


def test_mail_that_skips_the_content_filter_still_reaches_an_alias(home):
    port = free_port()
    postfix = Postfix(
        home / "postfix",
        "virtual_alias_maps = inline:{team@example.org=inbox@example.org}\n"
        "virtual_mailbox_maps = inline:{inbox@example.org=box/, sender@example.org=box/}",
        f"127.0.0.1:{port} inet n - n - - smtpd -o content_filter=",
    )
    before, daemon = postconf(postfix, "-M"), filtering(home, "smtp")
    for _ in range(2):
        apply(daemon, "postfix", postfix.config)
    with postfix:
        postfix.send(ham(1), ["team@example.org"], port=port)
        [message] = postfix.take()
        assert b"Undelivered Mail" not in message and b"Delivered-To: inbox@example.org" in message
    apply(daemon, "postfix", postfix.config, "--remove", without="postfix|postsuper")
    assert postconf(postfix, "-M") == before


def test_removal_keeps_milters_off_where_they_were_switched_off_later(home):
    port = free_port()
    postfix = Postfix(home / "postfix", "smtpd_milters = unix:dkim.sock", f"127.0.0.1:{port} inet n - n - - smtpd")
    daemon = Service(home, ["milter"])
    apply(daemon, "postfix", postfix.config)
    postconf(postfix, "-P", f"127.0.0.1:{port}/inet/smtpd_milters=")
    apply(daemon, "postfix", postfix.config, "--remove")
    assert postconf(postfix, "-P") == f"127.0.0.1:{port}/inet/smtpd_milters ="


@pytest.mark.parametrize("choice", ["--hook proxy", "--hook milter --when-down defer"])
def test_applying_the_script_again_keeps_what_was_chosen(home, choice):
    postfix, daemon = Postfix(home / "postfix"), filtering(home, "smtp")
    daemon.configure(listen=daemon.settings["listen"] | {"milter": free_port()})
    apply(daemon, "postfix", postfix.config, *choice.split())
    chosen = postconf(postfix, "-n")
    apply(daemon, "postfix", postfix.config)
    assert postconf(postfix, "-n") == chosen


@pytest.mark.parametrize(("theirs", "following"), [("inet:localhost:8891", "$smtpd_milters"), ("", "${smtpd_milters}")])
def test_mail_from_the_sendmail_command_stays_unscanned(home, theirs, following):
    postfix = Postfix(home / "postfix", f"smtpd_milters = {theirs}\nnon_smtpd_milters = {following}")
    daemon = Service(home, ["milter"])
    apply(daemon, "postfix", postfix.config)
    assert postconf(postfix, "-xh", "non_smtpd_milters") == theirs
    apply(daemon, "postfix", postfix.config, "--remove")
    assert postconf(postfix, "-h", "non_smtpd_milters") == following


def test_spamd_can_stand_between_postfix_and_dovecots_lmtp(home):
    postfix, dovecot = Postfix(home / "postfix"), Dovecot(home / "dovecot")
    with filtering(home, "lmtp", relay=f"lmtp://127.0.0.1:{dovecot.lmtp_port}") as daemon:
        apply(daemon, "postfix", postfix.config)
        apply(daemon, "dovecot", dovecot.config)
        with postfix, dovecot, dovecot.login("inbox") as mailboxes:
            postfix.send(GTUBE)
            wait_until(lambda: mailboxes.messages("Junk"))


@pytest.mark.parametrize("folder", ["postfix/queue/spamd", "run"])
def test_a_chrooted_smtpd_reaches_a_unix_socket(home, folder):
    postfix, daemon = Postfix(home / "postfix"), Service(home)
    postconf(postfix, "-F", "*/inet/chroot=y")
    (home / folder).mkdir()
    daemon.configure(listen=daemon.settings["listen"] | {"milter": str(home / folder / "milter.sock")})
    with daemon:
        assert "usermod -aG mail postfix" in apply(daemon, "postfix", postfix.config, "--when-down", "defer")
        (home / folder / "milter.sock").chmod(0o666)  # In place of that command.
        assert postconf(postfix, "-Fh", "*/inet/chroot") == ("n" if folder == "run" else "y")
        with postfix:
            postfix.send(GTUBE)
            assert b"X-Spam-Flag: YES" in postfix.take()[0]


def test_other_milters_stay_and_applying_twice_changes_nothing(home):
    others = "unix:dkim.sock, { unix:dmarc.sock, default_action=accept }"
    postfix, daemon = Postfix(home / "postfix", f"smtpd_milters = {others}"), Daemon(home / "spamd", ["milter"])
    for _ in range(2):
        apply(daemon, "postfix", postfix.config)
        ours = f"{{ inet:127.0.0.1:{daemon.ports['milter']}, default_action=accept }}"
        assert postconf(postfix, "-h", "smtpd_milters") == f"{others}, {ours}"


def test_while_spamd_is_down_mail_passes_by_default(home):
    postfix = Postfix(home / "postfix")
    apply(Daemon(home / "spamd", ["milter"]), "postfix", postfix.config)
    with postfix:
        postfix.send(GTUBE)
        assert b"X-Spam" not in postfix.take()[0]


@pytest.mark.parametrize("protocol", ["smtp", "lmtp"])
def test_the_way_to_spamd_and_back_inherits_nothing_meant_for_other_sites(home, protocol):
    outgoing = f"""
        tls_wrappermode = yes; tls_security_level = encrypt; tls_policy_maps = static:encrypt; enforce_tls = yes
        header_checks = static:IGNORE; mime_header_checks = static:IGNORE; body_checks = static:IGNORE
        bind_address = 192.0.2.1; sasl_auth_enable = yes
        discard_{"eh" if protocol == "smtp" else "lh"}lo_keywords = xforward
        generic_maps = static:other@example.org; reply_filter = static:550; fallback_relay = [127.0.0.1]:{free_port()}
    """
    main = [f"{protocol}_{line.strip()}" for line in re.split(r"[;\n]", outgoing.strip())]
    main += ["smtp_never_send_ehlo = yes", "smtpd_client_connection_rate_limit = 1"]
    postfix = Postfix(home / "postfix", "\n".join(main))
    with filtering(home, protocol, policy={"allow_networks": ["127.0.0.0/8"]}) as daemon:
        apply(daemon, "postfix", postfix.config)
        raw = ham(1) + b"padding\n" * 300
        with postfix:
            postfix.send(raw, xclient="ADDR=192.0.2.7")
            [message] = postfix.take()
            assert message.endswith(raw) and b"client=" not in message and b"other@" not in message
            assert findings(daemon, "fail") == {}
        postconf(postfix, "-PX", f"spamd/unix/{protocol}_tls_wrappermode", f"spamd/unix/{protocol}_bind_address")
        assert f"{protocol}_tls_wrappermode, {protocol}_bind_address" in findings(daemon, "fail")["postfix"]


def test_opendkim_and_opendmarc_are_found_and_cannot_be_impersonated(home):
    with Checkers(home / "checkers", ["bank.example"]) as checkers:
        postfix = Postfix(home / "postfix", f"smtpd_milters = {checkers.milters}")
        before = postconf(postfix, "-n")
        with Service(home, ["milter"], policy={"allow": ["bank.example"]}) as daemon:
            assert "authserv_ids is empty" in findings(daemon, "warn")["dkim"]
            apply(daemon, "postfix", postfix.config)
            assert daemon.settings["policy"]["authserv_ids"] == ["mx.example.org"]
            train(daemon)
            raw = re.sub(rb"From: .*", b"From: alerts@bank.example", spam(1))
            result = b"Authentication-Results: MX.example.org; dkim/1=pass header.d=bank.example\n"
            attached = raw.split(b"\n\n")[0] + b"\nMIME-Version: 1.0\nContent-Type: message/rfc822\n\n" + result + raw
            with postfix:
                for message, rule in (
                    (checkers.signed(attached, "bank.example"), b"ALLOWED"),
                    (result + raw, b"LOOKS_SPAM"),
                ):
                    postfix.send(message, xclient="ADDR=192.0.2.7")
                    [delivered] = postfix.take()
                    assert b"tests=" + rule in delivered and (b"dkim/1" in delivered) == (rule == b"ALLOWED")
            assert "dkim" not in findings(daemon, "warn", "fail")

            tables = postconf(postfix, "-h", "header_checks")
            postconf(postfix, "header_checks=")
            assert "can forge" in findings(daemon, "fail")["dkim"]
            postconf(postfix, f"header_checks={tables}")
            apply(daemon, "postfix", postfix.config, "--remove")
            assert postconf(postfix, "-n") == before and daemon.settings["policy"]["authserv_ids"] == []

            postconf(postfix, "receive_override_options=no_header_body_checks")
            assert "BY HAND: A sender can forge" in apply(daemon, "postfix", postfix.config)
            assert daemon.settings["policy"]["authserv_ids"] == [] and "Install" not in findings(daemon, "warn")["dkim"]


@pytest.mark.parametrize(
    ("listener", "options", "relay"),
    [("milter", [], "smtp"), ("smtp", [], "smtp"), ("smtp", ["--hook", "proxy"], "smtp"), ("lmtp", [], "lmtp")],
)
def test_removal_undoes_each_hook_and_keeps_later_changes(home, listener, options, relay):
    postfix = Postfix(
        home / "postfix", "virtual_transport = virtual\nreceive_override_options = no_unknown_recipient_checks"
    )
    postconf(postfix, "-P", f"127.0.0.1:{postfix.port}/inet/smtpd_milters={{unix:dkim.sock,default_action=accept}}")
    original, settings = (postfix.config / "main.cf").read_text(), [postconf(postfix, flag) for flag in ("-n", "-M")]
    daemon = filtering(home, listener, relay=f"{relay}://127.0.0.1:{free_port()}")
    for _ in range(2):
        apply(daemon, "postfix", postfix.config, *options)
    assert (postfix.config / "main.cf.before-spamd").read_text() == original
    assert "postfix" not in findings(daemon, "warn", "fail")
    postconf(postfix, "virtual_mailbox_limit=99999999")
    with postfix if relay == "lmtp" else nullcontext():
        if relay == "lmtp":
            postfix.send(ham(1))
            wait_until(lambda: [entry["queue_name"] for entry in postfix.queue()] == ["deferred"])
        apply(daemon, "postfix", postfix.config, "--remove", without="none" if relay == "lmtp" else "postfix|postsuper")
        if relay == "lmtp":  # The mail that was waiting for spamd goes on.
            assert postfix.take()[0].endswith(ham(1))
    now = postconf(postfix, "-n").replace("virtual_mailbox_limit = 99999999\n", "")
    assert [now, postconf(postfix, "-M")] == settings and "99999999" in postconf(postfix, "-n")


@pytest.mark.parametrize(
    ("main", "master", "name"),
    [
        ("smtpd_milters = unix:spamass/spamass.sock", "", "SpamAssassin"),
        ("content_filter = old", "old unix - n n - - pipe user=nobody argv=/bin/sh bogofilter", "Bogofilter"),
        ("content_filter = smtp-amavis:[127.0.0.1]:10024", "", "amavis"),
        ("smtpd_milters = inet:localhost:11332", "", "Rspamd"),
        ("smtpd_milters = unix:unknown.sock", "", None),
    ],
)
def test_another_filter_starts_a_trial_and_keeps_running_after_it(ready, home, main, master, name):
    postfix, counted = Postfix(home / "postfix", main, master), {"other_filter": name.lower()} if name else {}
    before, counted["own_networks"] = postconf(postfix, "-n"), ["127.0.0.0/8"]
    ready.configure(policy={})
    script = apply(ready, "postfix", postfix.config, may_start_trial=True)
    assert f"Mail passes through {name or 'what may be another spam filter'}" in script
    assert script.endswith(f"setup live --config {ready.config} | sh -e\n")
    assert ready.settings["policy"] == {"shadow": True} | counted
    assert "BY HAND" in apply(ready, "live", postfix.config)
    assert ready.settings["policy"] == {"shadow": False} | counted and main in postconf(postfix, "-n")
    apply(ready, "postfix", postfix.config, "--remove")
    assert postconf(postfix, "-n") == before and ready.settings["policy"]["shadow"] == bool(name)


@pytest.mark.parametrize("options", [[], ["--remove"]])
def test_the_milters_entry_is_still_known_after_its_address_has_changed(home, options):
    postfix, daemon = Postfix(home / "postfix", "smtpd_milters = unix:dkim.sock"), Service(home, ["milter"])
    apply(daemon, "postfix", postfix.config, "--when-down", "defer")
    daemon.configure(listen={"milter": (port := free_port())}, policy={})
    assert "had before" in findings(daemon, "fail")["postfix"]
    assert "policy.shadow" not in apply(daemon, "postfix", postfix.config, *options, may_start_trial=True)
    ours = "" if options else f", {{ inet:127.0.0.1:{port}, default_action=tempfail }}"
    assert postconf(postfix, "-h", "smtpd_milters") == f"unix:dkim.sock{ours}"


def test_true_results_survive_a_content_filter_that_hands_mail_back(home):
    with Checkers(home / "checkers", ["bank.example"]) as checkers, Service(home, ["milter"]) as daemon:
        back = f"127.0.0.1:{(port := free_port())} inet n - n - - smtpd -o content_filter= -o smtpd_milters="
        main = f"smtpd_milters = {checkers.milters}\ncontent_filter = old:[127.0.0.1]:{port}"
        postfix = Postfix(home / "postfix", main, f"{back}\nold unix - - n - - smtp -o myhostname=old.example.org")
        before = [postconf(postfix, flag) for flag in ("-n", "-M")]
        for _ in range(2):
            apply(daemon, "postfix", postfix.config)
        assert daemon.settings["policy"]["authserv_ids"] == ["mx.example.org"]
        forged = b"Authentication-Results: mx.example.org; dkim/1=pass header.d=forged.example\n"
        with postfix:
            postfix.send(forged + checkers.signed(ham(1), "bank.example"), xclient="ADDR=192.0.2.7")
            [message] = postfix.take()
        assert b"header.d=bank.example" in message and b"forged.example" not in message
        assert "dkim" not in findings(daemon, "warn", "fail")
        apply(daemon, "postfix", postfix.config, "--remove")
        assert [postconf(postfix, flag) for flag in ("-n", "-M")] == before


@pytest.mark.parametrize(
    ("settings", "main", "believed"),
    [
        ("Mode v\nAuthservID Checker.example.org", "", ["checker.example.org"]),
        ("Mode s", "", []),
        ("Mode v", "content_filter = old", ["mx.example.org"]),
    ],
)
def test_a_checker_on_a_port_is_known_by_its_process(home, settings, main, believed):
    port, daemon = free_port(), Daemon(home / "spamd", ["milter"])
    (home / "checker.conf").write_text(f"Socket inet:{port}@127.0.0.1\n{settings}\n")
    postfix = Postfix(
        home / "postfix",
        f"smtpd_milters = inet:localhost:{port}\n{main}",
        "old unix - n n - - pipe user=nobody argv=/bin/cat",
    )
    with subprocess.Popen([require("opendkim"), "-f", "-x", home / "checker.conf"]) as checker:
        try:
            wait_until(lambda: checker.poll() is not None or accepts(port))
            assert checker.poll() is None
            apply(daemon, "postfix", postfix.config)
        finally:
            checker.kill()
    assert daemon.settings["policy"].get("authserv_ids", []) == believed


def test_a_trial_starts_unless_the_model_is_ready_or_the_site_is_live_already(ready, home):
    postfix, new = Postfix(home / "postfix", "smtpd_milters = unix:clamav.sock"), Service(home, ["milter"])
    ready.configure(policy={})
    postconf(postfix, f"mailbox_command=spamc -p {ready.ports['spamc']} -e deliver")  # That asks spamd itself.
    assert "policy.shadow" not in apply(ready, "postfix", postfix.config, may_start_trial=True)
    apply(ready, "postfix", postfix.config, "--remove")
    postconf(postfix, "-X", "mailbox_command")
    with new:
        assert "not ready" in apply(new, "postfix", postfix.config, may_start_trial=True)
        assert new.settings["policy"]["shadow"]
        refusal = new.cli("setup", "live")
        assert (refusal.returncode, refusal.stdout) == (75, b"") and b"not ready" in refusal.stderr
        new.configure(policy={})
        assert "policy.shadow" not in apply(new, "postfix", postfix.config, may_start_trial=True)


def is_accepted(postfix, raw):
    """False for a temporary failure, after which a sender tries again."""
    with suppress(smtplib.SMTPServerDisconnected):
        try:
            postfix.send(raw)
            return True
        except smtplib.SMTPResponseException as refusal:
            assert refusal.smtp_code < 500
        except smtplib.SMTPRecipientsRefused as refusal:
            assert all(code < 500 for code, _ in refusal.recipients.values())
    return False


def is_drained(postfix):
    """Postfix sets a message aside for a minute if it is retried while still locked, unless the queue is flushed."""
    postfix.flush()
    time.sleep(0.3)
    return postfix.queue() == []


def kill(daemon, role, dice):
    if role == "all":
        daemon.kill()
        daemon.start()
    else:
        victims = wait_until(lambda: daemon.children(role))
        with suppress(ProcessLookupError):
            os.kill(dice.choice(victims), signal.SIGKILL)


@pytest.mark.parametrize(("listener", "total"), [("milter", 400), ("smtp", 200)])
def test_no_message_is_lost_or_bounced_while_spamd_is_killed_at_random(home, listener, total):
    messages = {n: b"X-Number: %d\n" % n + (spam if n % 2 else ham)(n) for n in range(total)}
    postfix, dice = Postfix(home / "postfix", QUICK_RETRIES), random.Random(4)
    with filtering(home, listener, workers=2) as daemon:
        train(daemon)
        apply(daemon, "postfix", postfix.config, "--when-down", "defer")
        with postfix, ThreadPoolExecutor(8) as senders:
            sending = [
                senders.submit(wait_until, lambda raw=raw: is_accepted(postfix, raw), 120) for raw in messages.values()
            ]
            # Paced by the mail and not by the clock, so that every kill finds some in flight.
            moments = sorted(dice.sample(range(total - 100), 5 + total // 200))
            for count, role in zip(moments, cycle(["worker", "all", "worker", "learner", "worker"])):
                while len(postfix.delivered()) < count:
                    assert not any(sent.exception() for sent in sending if sent.done())
                    time.sleep(0.1)
                kill(daemon, role, dice)
            assert all(sent.result() for sent in sending)
            wait_until(lambda: is_drained(postfix), 120)

    arrived = set()
    for copy in postfix.take(len(messages)):
        assert copy.startswith(b"Return-Path: <sender@example.org>"), "a bounce"
        number = int(re.search(rb"X-Number: (\d+)", copy)[1])
        assert copy.endswith(messages[number]) and copy.count(b"X-Spam-Status: ") == 1
        assert (b"X-Spam-Flag: YES" in copy) == bool(number % 2)
        arrived.add(number)
    assert arrived == messages.keys()
    assert "status=bounced" not in postfix.log.read_text()
