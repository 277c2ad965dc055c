import base64
import shutil
import signal
import smtplib
import subprocess
import tempfile
from pathlib import Path

import dkim
import pytest

from spamd.mail.identity import identify
from spamd.mail.reading import read
from spamd.protocols.milter.wire import HEADER, Content, Decoder, Negotiation
from tests.daemon_process import Daemon, free_port, wait_until
from tests.peers import require
from tests.peers.postfix import Postfix
from tests.peers.spamc_client import connect, read_to_end
from tests.peers.tap import Tap
from tests.protocols.hook_mail import AWKWARD, DENIED, FORGED, GTUBE, HAM, POLICY, SPAM, crlf, padded
from tests.sample_mail import train

LIMIT = 500_000
HOOKS = {
    "milter": "smtpd_milters=inet:127.0.0.1:{milter}",
    "smtp filter": "content_filter=scan:[127.0.0.1]:{smtp}",
    "lmtp filter": "content_filter=lmtp:inet:127.0.0.1:{lmtp}",
    "proxy": "smtpd_proxy_filter=127.0.0.1:{smtp}",
    "tapped milter": "smtpd_milters=inet:127.0.0.1:{tap}",
}
MAIN = """\
disable_mime_output_conversion = yes
smtp_send_xforward_command = yes
lmtp_send_xforward_command = yes
smtp_line_length_limit = 0
lmtp_line_length_limit = 0
smtpd_authorized_xforward_hosts = 127.0.0.1
spamd_hold = regexp:{ {/^X-Spam-Quarantine: YES/ HOLD} }
"""
MASTER = """\
scan unix - - n - - smtp
127.0.0.1:{back} inet n - n - - smtpd -o cleanup_service_name=spamd-cleanup
  -o {{ smtpd_recipient_restrictions = check_recipient_access inline:{{gone@example.org=REJECT}} }}
spamd-cleanup unix n - n - 0 cleanup -o header_checks=$spamd_hold -o nested_header_checks= -o mime_header_checks=
"""
each_hook = pytest.mark.parametrize("hook", list(HOOKS)[:4])


@pytest.fixture(scope="module")
def postfix():
    require("postfix", root=True)
    home, back = Path(tempfile.mkdtemp(prefix="spamd-")), free_port()
    home.chmod(0o755)
    settings = {"relay": f"smtp://127.0.0.1:{back}", "max_message_bytes": LIMIT}
    settings["policy"] = POLICY | {
        "recipients": {"strict@example.org": {"deny": ["example.org"], "quarantine_score": 500}}
    }
    with Daemon(home / "spamd", ["milter", "smtp", "lmtp"], **settings) as daemon, Tap(daemon.ports["milter"]) as tap:
        train(daemon)
        ports, master = {hook: free_port() for hook in HOOKS}, MASTER.format(back=back)
        for hook, option in HOOKS.items():
            master += f"127.0.0.1:{ports[hook]} inet n - n - - smtpd -o {option.format(tap=tap.port, **daemon.ports)}\n"
        with Postfix(home / "postfix", MAIN, master) as postfix:
            postfix.ports, postfix.daemon, postfix.tap = ports, daemon, tap
            yield postfix
    shutil.rmtree(home)


@pytest.fixture(scope="module")
def signed():
    """A message signed so that any change of a byte shows, and a function that verifies copies of it."""

    def openssl(*arguments, key=None):
        return subprocess.run([require("openssl"), *arguments], input=key, capture_output=True, check=True).stdout

    key = openssl("genrsa", "-traditional", "2048")
    record = b"v=DKIM1; p=" + base64.b64encode(openssl("rsa", "-pubout", "-outform", "DER", key=key))
    signature = dkim.sign(AWKWARD, b"test", b"example.org", key, canonicalize=(b"simple", b"simple"))
    return signature + AWKWARD, lambda raw: dkim.verify(raw, dnsfunc=lambda *_, **__: record)


def through(postfix, hook, raw, **envelope):
    postfix.send(raw, port=postfix.ports[hook], **envelope)
    [delivered] = postfix.take()
    return delivered


@each_hook
def test_a_signed_message_is_marked_and_still_verifies(postfix, signed, hook):
    raw, verifies = signed
    delivered = through(postfix, hook, FORGED + b"X-Spam-Score : FORGED\r\n" + raw)
    assert b"FORGED" not in delivered
    assert delivered.count(b"\nX-Spam-Status: ") == 1
    assert crlf(delivered).endswith(raw)
    assert verifies(delivered)


def test_a_signed_message_still_verifies_after_spamc(daemon, signed):
    raw, verifies = signed
    command = [require("spamc"), "-F", "/dev/null", "-x", "-U", daemon.socket]
    marked = subprocess.run(command, input=FORGED + raw, capture_output=True, check=True).stdout
    assert marked.startswith(b"X-Spam-Status: No")
    assert verifies(marked)
    assert not verifies(marked.replace(b"duty", b"Duty"))


@each_hook
def test_one_session_carries_ham_and_tagged_spam(postfix, hook):
    with postfix.connect(postfix.ports[hook]) as session:
        for raw in HAM, SPAM:
            session.sendmail("", ["inbox@example.org"], raw)
    marks = sorted((b"\nX-Spam-Flag: YES\n" in raw, b"\nSubject: [SPAM] " in raw) for raw in postfix.take(2))
    assert marks == [(False, False), (True, True)]


@each_hook
def test_quarantined_mail_waits_in_the_hold_queue(postfix, hook):
    sender = f"{hook.replace(' ', '-')}@example.org"
    postfix.send(DENIED, sender=sender, port=postfix.ports[hook])
    wait_until(lambda: [entry["queue_name"] for entry in postfix.queue() if entry["sender"] == sender] == ["hold"])
    assert postfix.delivered() == []


@pytest.mark.parametrize("hook", ["milter", "proxy"])
def test_rejected_spam_is_refused_to_its_sender(postfix, hook):
    with pytest.raises(smtplib.SMTPDataError) as refusal:
        postfix.send(GTUBE, port=postfix.ports[hook])
    assert refusal.value.args == (550, b"5.7.1 Message rejected as spam")


def test_a_proxy_refuses_the_recipient_that_the_next_hop_refuses(postfix):
    refused = postfix.send(HAM, ["gone@example.org", "inbox@example.org"], port=postfix.ports["proxy"])
    assert list(refused) == ["gone@example.org"]
    assert len(postfix.take()) == 1


@pytest.mark.parametrize("hook", ["smtp filter", "lmtp filter", "proxy"])
def test_the_real_client_and_utf8_addresses_survive_the_filter(postfix, hook):
    with postfix.connect(postfix.ports[hook], "ADDR=192.0.2.77") as session:
        session.sendmail("caf\xe9@example.org", ["inbox@example.org"], HAM, ["SMTPUTF8", "RET=HDRS"], ["NOTIFY=NEVER"])
    assert postfix.take()[0].startswith("Return-Path: <caf\xe9@example.org>".encode())
    assert "[192.0.2.77]" in postfix.log.read_text().rpartition("orig_client=")[2].splitlines()[0]


def test_the_milter_passes_oversize_mail_without_forgeries(postfix):
    raw = (b"Comments: " + b"x" * 990 + b"\r\n") * 600 + FORGED + padded(GTUBE, LIMIT)
    delivered = through(postfix, "milter", raw)
    assert b"tests=UNSCANNED" in delivered
    assert crlf(delivered).endswith(raw.replace(FORGED, b""))


@each_hook
def test_postfixs_account_gets_the_recipients_own_verdict(postfix, hook):
    assert b"tests=DENIED" in through(postfix, hook, HAM, recipients=["strict@example.org"])


def test_a_sender_cannot_outwait_the_milter(postfix):
    daemon = postfix.daemon

    def outwait():
        with connect(daemon.ports["milter"]) as silent:
            assert read_to_end(silent) == b""

    daemon.configure(limits={"idle_seconds": 0.3})
    daemon.process.send_signal(signal.SIGHUP)
    with postfix.connect(postfix.ports["milter"]) as session:
        outwait()
        codes = [session.noop()[0], session.mail("")[0], session.rcpt("inbox@example.org")[0], session.docmd("DATA")[0]]
        session.send(GTUBE)
        outwait()
        outwait()
        assert [*codes, session.docmd(".")[0]] == [250, 250, 250, 354, 550]
    daemon.configure(limits={})
    daemon.process.send_signal(signal.SIGHUP)


def test_the_milter_skips_a_logged_in_sender(postfix):
    assert b"x-spam" not in through(postfix, "milter", FORGED + GTUBE, xclient="LOGIN=sales").lower()


@pytest.mark.parametrize(
    "raw",
    [
        AWKWARD,
        FORGED + SPAM,
        padded(HAM, 200_000),
        b"Return-Path: <a@example.org>\r\nBcc: b@example.org\r\nReceived: from a.example by b.example; today\r\n" + HAM,
        b"From: a@denied.test\r\nComments: neither subject nor body\r\n",
        b"Subject : spaced\r\nno blank line comes first\r\n",
    ],
    ids=["awkward", "tagged", "large", "dropped headers", "no body", "malformed"],
)
def test_the_milter_scans_what_is_delivered(postfix, raw):
    delivered = through(postfix, "tapped milter", raw)
    (_, offer), *packets = Decoder().feed(postfix.tap.streams[-1])
    content = Content()
    content.headers = [payload for command, payload in packets if command == HEADER]
    scanned = content.head(Negotiation(offer)) + b"".join(
        payload for command, payload in packets if command == ord("B")
    )
    wait_until(lambda: f" bytes={len(scanned)} " in postfix.daemon.log.read_text().splitlines()[-1])
    assert read(scanned, "[SPAM]") == read(delivered, "[SPAM]")
    assert identify(scanned, "[SPAM]") == identify(delivered, "[SPAM]")
