"""The protocol's bytes. Real clients are in test_real_clients.py."""

import socket

import pytest

from spamd.protocols.spamc.wire import envelope_of, parse_head
from tests.daemon_process import Daemon
from tests.peers.spamc_client import ask, connect, exchange, read_to_end, request
from tests.sample_mail import GTUBE, ham, spam

OK, VERDICT = b"SPAMD/1.1 0 EX_OK\r\n", b"Spam: True ; 1000.0 / 5.0\r\n"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("spamc")) as running:
        yield running


def test_each_verb_has_its_reply(daemon):
    assert exchange(daemon.socket, b"PING SPAMC/1.5\r\n\r\n") == b"SPAMD/1.5 0 PONG\r\n"
    assert exchange(daemon.socket, b"SKIP SPAMC/1.5\r\n\r\n") == b""
    assert ask(daemon.socket, "CHECK", GTUBE) == OK + VERDICT + b"\r\n"
    assert ask(daemon.socket, "SYMBOLS", GTUBE) == OK + b"Content-length: 5\r\n" + VERDICT + b"\r\nGTUBE"
    assert ask(daemon.socket, "SYMBOLS", GTUBE, version="1.2") == OK + VERDICT + b"\r\nGTUBE\r\n"
    assert ask(daemon.socket, "REPORT", GTUBE, version="1.2").startswith(OK + VERDICT + b"\r\nspam: 1000.0 points")
    assert ask(daemon.socket, "REPORT_IFSPAM", ham(1)).endswith(b"length: 0\r\nSpam: False ; 0.0 / 5.0\r\n\r\n")


def test_process_and_headers_replace_forged_verdicts(daemon):
    whole, headers = (
        ask(daemon.socket, verb, b"X-Spam-Status: No\n" + GTUBE).partition(b"\r\n\r\n")[2]
        for verb in ("PROCESS", "HEADERS")
    )
    assert (whole.startswith(b"X-Spam-Flag: YES\n"), whole.endswith(GTUBE), b": No" in whole) == (True, True, False)
    assert headers + GTUBE.partition(b"\n\n")[2] == whole


def test_a_request_sent_bytewise_or_a_large_one_gets_the_same_verdict(daemon):
    with connect(daemon.socket) as link:
        for byte in request("CHECK", GTUBE, "user: sales", "X-Unknown: 1"):
            link.send(bytes([byte]))
        assert read_to_end(link) == ask(daemon.socket, "CHECK", GTUBE + b"text\n" * 1_000_000) == OK + VERDICT + b"\r\n"


@pytest.mark.parametrize(
    "data",
    [
        b"HELLO\r\n",
        b"DANCE SPAMC/1.5\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nContent-length: 99\r\n\r\nshort",
        b"CHECK SPAMC/1.5\r\nContent-length: 2\r\n\r\nlonger",
        b"CHECK SPAMC/1.5\r\nUser: " + b"x" * 500_000,
        request("CHECK", b"not zlib", "Compress: zlib"),
        request("TELL", b"x", "Set: local"),
        request("TELL", b"x", "Message-class: ham", "Set: local", "Remove: local"),
    ],
    ids=lambda data: data[:40],
)
def test_a_malformed_request_gets_one_line(daemon, data):
    reply = exchange(daemon.ports["spamc"], data)
    assert (reply[:13], reply.count(b"\n")) == (b"SPAMD/1.0 76 ", 1)


def test_call_needs_the_socket_and_administration_the_token(daemon):
    assert ask(daemon.ports["spamc"], "CALL", spam(1), "Operation: learn/spam").startswith(b"SPAMD/1.0 77 ")
    assert ask(daemon.socket, "CALL", b"", "Operation: undo?last=1").startswith(b"SPAMD/1.0 77 ")
    assert ask(daemon.socket, "CALL", b"", "Operation: history", f"Token: {daemon.token}").startswith(OK)


def test_only_the_envelope_that_the_mail_server_put_first_is_believed():
    head = parse_head(b"REPORT SPAMC/1.2\r\nUser: nobody\r\n\r\n")
    exim = b"From MAILER-DAEMON now\nX-Envelope-From: <a@example.org>\nX-Envelope-To: b@example.org, c@example.org\n"
    envelope = envelope_of("spamc", head, exim + b"Received: x\nX-Envelope-To: forged@example.org\n")
    assert (envelope.sender, envelope.recipients) == ("a@example.org", ["b@example.org", "c@example.org"])
    for raw in (b"Received: x\nX-Envelope-To: forged@example.org\n", b"X-Envelope-To: forged@example.org\n"):
        assert not envelope_of("spamc", head, raw).recipients


@pytest.mark.parametrize("verb", ["CHECK", "SYMBOLS", "PROCESS", "HEADERS", "REPORT"])
@pytest.mark.parametrize("lines", [0, 10_000, 100_000])
def test_the_tcp_port_answers_as_the_socket_does_even_to_a_slow_reader(daemon, verb, lines):
    data = request(verb, GTUBE + b"text\n" * lines)
    with socket.socket() as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)  # So that the daemon's first write is cut short.
        link.connect(("127.0.0.1", daemon.ports["spamc"]))
        link.sendall(data)
        assert read_to_end(link) == exchange(daemon.socket, data)
