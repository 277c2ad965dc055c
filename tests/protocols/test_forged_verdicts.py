"""No spelling of a sender's own verdict gets through any hook to where Dovecot's Sieve would match it."""

import subprocess

import pytest

from tests.daemon_process import Daemon, wait_until
from tests.peers.dovecot import Dovecot
from tests.peers.postfix import Postfix
from tests.peers.smtp import SmtpClient
from tests.peers.spamc_client import ask
from tests.protocols.hook_mail import HAM, client_of

MATCHED = [b"X-Spam-Flag" + gap + b": YES" for gap in (b"", b"\0", b"\0junk", b"\0 a b", b"\0 ", b" \t", b" " * 2000)]
MATCHED += [b"Comments: a\nX-Spam-Flag\0: YES", b"no header\r\nx-spam-flag\0: YES", b"\0\r\nX-Spam-Flag: YES"]
OTHERS = [b"X-Sp\0am-Flag: YES", b"Comments: a\0\rX-Spam-Flag: YES", b"X-Spam-Flag\r\n : YES", b"\0X-Spam-Flag: YES"]
SIEVE = 'require ["fileinto", "mailbox"];\nif exists "X-Spam-Flag" { fileinto :create "Junk"; }\n'


@pytest.fixture(scope="module")
def servers(shared_home):
    script = shared_home / "flag.sieve"
    script.write_text(SIEVE)
    sieve = f"protocol lmtp {{\n mail_plugins = sieve\n}}\nplugin {{\n sieve_before = {script}\n}}"
    with Dovecot(shared_home / "dovecot", sieve) as dovecot:
        subprocess.run(["sievec", "-c", dovecot.config / "dovecot.conf", script], check=True)
        relay = f"127.0.0.1:{dovecot.lmtp_port}"
        with Daemon(shared_home / "spamd", ["milter", "smtp", "lmtp"], relay=f"lmtp://{relay}") as daemon:
            main = f"smtpd_milters = inet:127.0.0.1:{daemon.ports['milter']}\nvirtual_transport = lmtp:inet:{relay}"
            with Postfix(shared_home / "postfix", main) as postfix:
                yield dovecot, daemon, postfix


def deliver(hook, raw, dovecot, daemon, postfix):
    recipient = f"{hook}@example.org"
    if hook == "milter":
        postfix.send(raw, [recipient])
        return
    if hook == "spamc":
        raw = ask(daemon.ports["spamc"], "PROCESS", raw).partition(b"\r\n\r\n")[2]
    with client_of(daemon, hook) if hook in ("smtp", "lmtp") else SmtpClient(dovecot.lmtp_port, True) as client:
        client.send(raw, [recipient.encode()])


@pytest.mark.parametrize("hook", ["unfiltered", "spamc", "smtp", "lmtp", "milter"])
def test_sieve_matches_no_forged_flag_that_came_through_a_hook(servers, hook):
    for forged in MATCHED + OTHERS:
        deliver(hook, forged + b"\r\n" + HAM, *servers)
    with servers[0].login(hook) as mail:
        wait_until(lambda: len(mail.messages("INBOX") + mail.messages("Junk")) == len(MATCHED + OTHERS))
        assert len(mail.messages("Junk")) == (len(MATCHED) if hook == "unfiltered" else 0)
        assert hook == "unfiltered" or all(b"tests=NOT_READY" in raw for raw in mail.messages("INBOX"))
