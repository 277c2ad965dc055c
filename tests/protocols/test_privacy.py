"""What one account can find out about the mail that others taught."""

import json
import pwd
import re
import socket
import subprocess
from unittest.mock import Mock

import pytest

from spamd.protocols import peers
from spamd.protocols.peers import caller_of
from tests.daemon_process import Daemon, wait_until
from tests.peers import require
from tests.peers.milter import MilterClient, added
from tests.peers.smtp import Sink
from tests.peers.spamc_client import ask
from tests.protocols.hook_mail import client_of, crlf
from tests.protocols.other_accounts import OTHER_STRANGER, STRANGER, account, needs_root
from tests.sample_mail import ham, train

pytestmark = needs_root
OWNER, SERVER, DOVECOT = OTHER_STRANGER, 54323, 54324
GUESSES = b"4821 zxqvk vqqjx kzzwq xjjvz", b"7305 jwyfb wfyjj bqqfy yfwwj"
REPORTED = crlf(ham(1))


def letter(code):
    head = b"From: bank@bank.example\r\nSubject: Your cash\r\n\r\n"
    return head + b"Claim your free cash bonus now. The door code is %b, as agreed at the meeting.\r\n" % code


@pytest.fixture(scope="module")
def daemon(shared_home):
    settings = {"mail_servers": {"accounts": [SERVER]}, "feedback": {"trusted_accounts": [DOVECOT]}}
    settings["socket"] = str(shared_home / "spamd.sock")
    with Sink() as sink, Daemon(shared_home / "spamd", ["milter", "smtp"], relay=sink.url, **settings) as daemon:
        train(daemon)
        daemon.socket.chmod(0o666)
        daemon.call(f"/v1/learn/spam?user={OWNER}", REPORTED)
        daemon.call("/v1/learn/ham", letter(GUESSES[0]))
        daemon.sink = sink
        yield daemon


def answer(daemon, uid, address, verb, raw, *headers):
    with account(uid):
        return ask(daemon.socket if address == "socket" else daemon.ports["spamc"], verb, raw, *headers)


@pytest.mark.parametrize("address", ["socket", "tcp"])
@pytest.mark.parametrize("uid", [0, OWNER, SERVER, DOVECOT])
def test_root_the_user_and_mail_servers_get_the_users_rule_and_the_reasons(daemon, uid, address):
    report = answer(daemon, uid, address, "REPORT", REPORTED, f"User: {OWNER}").partition(b"\r\n\r\n")[2]
    is_guest = (uid, address) == (OWNER, "tcp")  # Any account can connect there, and the clues show the counts.
    assert (b"(REPORTED_SPAM)" in report, b"hammy text" in report) == (True, not is_guest)


@pytest.mark.parametrize("address", ["socket", "tcp"])
@pytest.mark.parametrize("verb", ["CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS"])
def test_a_stranger_gets_the_same_answer_whomever_it_names(daemon, address, verb):
    def named(user):
        envelope = b"From MAILER-DAEMON now\r\nX-Envelope-To: %d\r\n" % user
        by_header = answer(daemon, STRANGER, address, verb, REPORTED, f"User: {user}+Tag")
        by_envelope = answer(daemon, STRANGER, address, verb, envelope + REPORTED, "User: nobody")
        return by_header, by_envelope.replace(b"%d" % user, b"")

    assert named(OWNER) == named(99999)
    assert not any(word in reply for reply in named(OWNER) for word in (b"REPORTED", b"hammy", b"spammy"))


def test_a_stranger_cannot_ask_through_the_milter_or_smtp(daemon):
    def statuses(uid):
        with account(uid), MilterClient(daemon.ports["milter"]) as milter, client_of(daemon) as smtp:
            by_milter = added(milter.send(REPORTED, recipients=[str(OWNER)]))["X-Spam-Status"]
            smtp.send(REPORTED, [b"%d" % OWNER])
            [forwarding] = smtp.codes(b"XFORWARD ADDR=192.0.2.1")
        return "REPORTED" in by_milter, b"REPORTED" in daemon.sink.messages.pop().data, forwarding

    assert (statuses(SERVER), statuses(STRANGER)) == ((True, True, 250), (False, False, 550))
    assert wait_until(lambda: daemon.log.read_text().count(f"guest caller={STRANGER} interface=milter")) == 1


@pytest.mark.parametrize("operation", ["check", "explain"])
def test_the_command_line_refuses_another_users_name(daemon, operation):
    def call(uid):
        return answer(daemon, uid, "socket", "CALL", REPORTED, f"Operation: {operation}?user={OWNER}")

    assert call(STRANGER).startswith(b"SPAMD/1.0 77 This account may ask only as itself")
    assert json.loads(call(OWNER).partition(b"\r\n\r\n")[2])["rule"] == "REPORTED_SPAM"


@pytest.mark.parametrize("user", ["nobody", str(STRANGER), str(OWNER)])
@pytest.mark.parametrize("lead_in", [b"", b"Subject: Guess\r\n"], ids=["whole message", "phrase"])
def test_neither_score_nor_rule_confirms_a_guess(daemon, user, lead_in):
    def outcome(uid):
        """How much the right guess stands out, and whether its rule does. The spelling alone moves a score a little."""
        replies = [answer(daemon, uid, "tcp", "REPORT", lead_in + letter(code), f"User: {user}") for code in GUESSES]
        right, wrong = (re.search(rb"(\S+) points, .*\((\w+)\)", reply) for reply in replies)
        return abs(float(right[1]) - float(wrong[1])), right[2] != wrong[2]

    (roots_gap, _), (gap, rule_differs) = outcome(0), outcome(STRANGER)
    assert (gap < roots_gap / 3, rule_differs) == (True, False)


def test_real_spamc_run_by_another_account_learns_nothing(daemon):
    def rule(uid):
        command = [require("spamc"), "-F", "/dev/null", "-x", "-y", "-p", str(daemon.ports["spamc"]), "-u", str(OWNER)]
        return subprocess.run(command, input=REPORTED, capture_output=True, check=True, user=uid).stdout.strip()

    assert (rule(0), rule(pwd.getpwnam("nobody").pw_uid)[:6]) == (b"REPORTED_SPAM", b"LOOKS_")


@pytest.mark.parametrize(
    ("listening", "dialled"), [("127.0.0.1",) * 2, ("::1",) * 2, ("::ffff:127.0.0.1", "127.0.0.1")]
)
@pytest.mark.parametrize("has_netlink", [True, False])
def test_the_kernel_names_the_account_until_it_hangs_up(monkeypatch, listening, dialled, has_netlink):
    monkeypatch.setattr(peers, "_listed_owner" if has_netlink else "netlink", lambda *_: None)
    with socket.socket(socket.AF_INET6 if ":" in listening else socket.AF_INET) as server:
        try:
            server.bind((listening, 0))
        except OSError:
            pytest.skip("this machine has no IPv6")
        server.listen()
        with account(STRANGER):
            client = socket.create_connection((dialled, server.getsockname()[1]))
        link, peer = server.accept()
        transport = Mock(get_extra_info={"peername": peer, "sockname": link.getsockname()}.get)
        with link:
            client.shutdown(socket.SHUT_WR)
            assert caller_of(transport).uid == STRANGER
            client.close()
            assert caller_of(transport).uid is None  # The kernel now calls it root's.
