"""A real Postfix, configured from `spamd setup postfix`."""

import os
import random
import re
import signal
import smtplib
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle

import pytest

from tests.daemon_process import Daemon, free_port, wait_until
from tests.host.setup_output import Service, apply
from tests.peers import require
from tests.peers.dovecot import Dovecot
from tests.peers.postfix import Postfix
from tests.sample_mail import GTUBE, ham, spam, train

QUICK_RETRIES = "minimal_backoff_time = 1s\nmaximal_backoff_time = 1s\nqueue_run_delay = 1s\n"


def filtering(home, listener, **settings):
    return Service(home, [listener], **{"relay": f"smtp://127.0.0.1:{free_port()}"} | settings)


def postconf(postfix, *arguments):
    return subprocess.check_output([require("postconf"), "-c", postfix.config, *arguments], text=True).strip()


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


@pytest.mark.parametrize(("listener", "total"), [("milter", 2000), ("smtp", 400)])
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
            moments = sorted(dice.sample(range(total - 100), 4 + total // 125))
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
