"""Debian's spamc, aiospamc and Haraka's kind of request, against the spamc protocol."""

import asyncio
import email
import re
import socket
import subprocess
import zlib

import aiospamc
import pytest

from tests.daemon_process import free_port
from tests.host.setup_output import Service, as_account, printed
from tests.peers import require
from tests.sample_mail import GTUBE, ham, spam, train

LIMIT = 1_000_000
OVERSIZE = b"X-Spam-Flag: YES\n" + GTUBE + b"padding\n" * (LIMIT // 8)


@pytest.fixture(scope="module")
def daemon(shared_home):
    with Service(shared_home, max_message_bytes=LIMIT, feedback={"trusted_accounts": ["nobody"]}) as daemon:
        train(daemon)
        yield daemon


@pytest.fixture(params=["socket", "tcp"])
def route(request, daemon):
    return ["-U", daemon.socket] if request.param == "socket" else over_tcp(daemon)


def over_tcp(daemon):
    return ["-d", "127.0.0.1", "-p", daemon.ports["spamc"]]


def spamc(route, flags, raw, **popen):
    command = [require("spamc"), "-F", "/dev/null", *map(str, route), *flags.split()]
    result = subprocess.run(command, input=raw, capture_output=True, **popen)
    return result.returncode, result.stdout


def exchange(daemon, request):
    with socket.create_connection(("127.0.0.1", daemon.ports["spamc"]), 30) as link:
        link.sendall(request)
        link.shutdown(socket.SHUT_WR)
        return link.makefile("rb").read()


@pytest.mark.parametrize(
    ("flags", "for_ham", "for_spam", "spam_exit"),
    [
        ("-c", rb"-\d+\.\d/5\.0\n", rb"\d+\.\d/5\.0\n", 1),
        ("-y", rb"LOOKS_HAM", rb"LOOKS_SPAM", 0),
        ("-R", rb"-\d+\.\d/5\.0\nham: .*", rb"\d+\.\d/5\.0\nspam: .*", 0),
        ("-r", rb"", rb"\d+\.\d/5\.0\nspam: .*", 0),
        ("-E -y", rb"LOOKS_HAM", rb"LOOKS_SPAM", 1),
        ("-K", rb"SPAMD/1\.5 0\n", rb"SPAMD/1\.5 0\n", 0),
    ],
)
def test_each_kind_of_report(route, flags, for_ham, for_spam, spam_exit):
    for raw, pattern, expected in (ham(1), for_ham, 0), (spam(1), for_spam, spam_exit):
        code, output = spamc(route, f"-x {flags}", raw)
        assert code == expected and re.fullmatch(pattern, output, re.S), output


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--headers",
        "-f -l -X -u sales@example.org",
        "-4 -H -t 30 -n 30 --connect-retries 1 --retry-sleep 0 --filter-retries 2 --filter-retry-sleep 0",
        "-e /bin/cat",
    ],
)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_filtering_replaces_forged_verdicts_and_keeps_every_other_byte(route, flags, newline):
    raw = spam(2).replace(b"\n", newline)
    code, output = spamc(route, f"-x {flags}", b"X-Spam-Status: No" + newline + raw)
    assert code == 0 and output.endswith(raw)
    ours = email.message_from_bytes(output.removesuffix(raw))
    assert ours.keys() == ["X-Spam-Flag", "X-Spam-Status", "X-Spam-Level", "X-Spam-Score"]


def test_a_batch_smtp_envelope_is_kept(route):
    envelope = b"MAIL FROM:<sender@example.org>\nRCPT TO:<office@example.org>\nDATA\n"
    code, output = spamc(route, "-x -B", envelope + GTUBE + b".\nQUIT\n")
    assert code == 0 and output.startswith(envelope + b"X-Spam-Flag: YES\n") and output.endswith(GTUBE + b".\nQUIT\n")


def test_ipv6(start_daemon):
    with socket.socket(socket.AF_INET6) as probe:
        try:
            probe.bind(("::1", 0))
        except OSError:
            pytest.skip("this host has no IPv6 loopback")
    port = free_port()
    start_daemon(listen={"spamc": f"[::1]:{port}", "milter": None, "http": None})
    assert spamc(["-d", "::1", "-p", port], "-x -6 -y", GTUBE) == (0, b"GTUBE")


def test_the_printed_command_lifts_the_size_limit(daemon):
    [flags] = re.findall(r"spamc (-U .*)", printed(daemon, "exim"))
    assert spamc([], f"{flags} -x -y", GTUBE + b"padding\n" * 100_000) == (0, b"GTUBE")


@pytest.mark.parametrize("flags", ["", "--headers"])
def test_oversize_mail_passes_unscanned_without_its_forged_verdict(route, flags):
    code, output = spamc(route, f"-x -E -s {2 * LIMIT} {flags}", OVERSIZE)
    assert code == 0 and output.endswith(OVERSIZE.partition(b"\n")[2])
    assert b"tests=UNSCANNED" in output and b"X-Spam-Flag" not in output


def test_oversize_mail_is_not_called_spam(route):
    assert spamc(route, f"-x -c -s {2 * LIMIT}", OVERSIZE) == (0, b"0.0/5.0\n")


def test_teaching_over_the_socket(daemon):
    def tell(flags):
        code, output = spamc(["-U", daemon.socket], f"-x {flags}", ham(3))
        assert code == 0
        return b"successfully" in output, daemon.call("/v1/check", ham(3))["rule"]

    assert tell("-L spam") == (True, "REPORTED_SPAM")
    assert tell("-L spam") == (False, "REPORTED_SPAM")
    assert tell("-L ham") == (True, "REPORTED_HAM")
    assert tell("-C report") == (True, "REPORTED_SPAM")
    assert tell("-C revoke") == (True, "REPORTED_HAM")
    assert tell("-L forget") == (True, "LOOKS_HAM")
    assert tell("-L forget") == (False, "LOOKS_HAM")


@pytest.mark.parametrize("flags", ["-L spam", "-L forget", "-C report"])
def test_teaching_over_tcp_is_refused(daemon, flags):
    before = daemon.call("/v1/status")["digest"]
    assert spamc(over_tcp(daemon), f"-x {flags}", ham(1_000_000))[0] == 74
    assert daemon.call("/v1/status")["digest"] == before


@pytest.mark.parametrize(
    ("account", "flags", "teacher"),
    [
        ("root", "", ""),
        ("root", "-u sales", "sales"),
        ("nobody", "-u Sales@example.org", "sales@example.org"),
        ("nobody", "-u root", "root"),  # A user of that name, never the site.
        ("daemon", "", "daemon"),
        ("daemon", "-u sales", None),
        ("daemon", "-u root", None),
    ],
)
def test_the_uid_decides_who_may_teach_as_whom(daemon, account, flags, teacher):
    require("spamc", root=True)
    before = daemon.lessons()
    raw = f"Subject: {account} {flags}\n\nCheap pills\n".encode()
    code, _ = spamc(["-U", daemon.socket], f"-x -L spam {flags}", raw, **as_account(account))
    assert (code, daemon.lessons()) == ((74, before) if teacher is None else (0, [*before, (teacher, "spam")]))


def test_an_account_outside_the_group_cannot_connect(daemon):
    require("spamc", root=True)
    outsider = as_account("daemon") | {"extra_groups": []}
    assert spamc(["-U", daemon.socket], "-x --connect-retries 1 -c", GTUBE, **outsider)[0] in (69, 77)


@pytest.mark.parametrize("compress", [False, True])
def test_aiospamc(daemon, compress):
    def ask(verb, *arguments, **options):
        return asyncio.run(verb(*arguments, socket_path=str(daemon.socket), compress=compress, **options))

    assert asyncio.run(aiospamc.ping(host="127.0.0.1", port=daemon.ports["spamc"])).message == "PONG"
    assert ask(aiospamc.check, spam(4)).headers.spam.value and not ask(aiospamc.check, ham(4)).headers.spam.value
    assert ask(aiospamc.symbols, GTUBE).body == b"GTUBE"
    assert ask(aiospamc.report, GTUBE).body.startswith(b"spam: 1000.0 points")
    assert ask(aiospamc.report_if_spam, ham(4)).body == b""
    assert ask(aiospamc.process, GTUBE).body.endswith(GTUBE)
    assert ask(aiospamc.headers, GTUBE).body.endswith(GTUBE.partition(b"\n\n")[0] + b"\n\n")
    local = aiospamc.header_values.ActionOption(local=True, remote=False)
    assert ask(aiospamc.tell, spam(5), "spam", set_action=local).headers.did_set.local
    assert ask(aiospamc.tell, spam(5), "spam", remove_action=local).headers.did_remove.local


def test_compressed_mail_that_inflates_past_the_limit_is_not_scanned_or_taught(daemon):
    route = {"socket_path": str(daemon.socket), "compress": True}
    assert asyncio.run(aiospamc.symbols(OVERSIZE, **route)).body == b"UNSCANNED"
    head = b"TELL SPAMC/1.5\r\nMessage-class: spam\r\nSet: local\r\nCompress: zlib\r\n\r\n"
    assert exchange(daemon, head + zlib.compress(OVERSIZE)).startswith(b"SPAMD/1.0 65 The message is larger")


def test_inflation_stops_at_the_limit(daemon):
    """The stream is damaged only past the limit, so inflating it all would be an error."""
    body = zlib.compress(OVERSIZE * 20)[:-10] + b"\xff" * 10
    head = b"SYMBOLS SPAMC/1.5\r\nCompress: zlib\r\nContent-length: %d\r\n\r\n" % len(body)
    assert exchange(daemon, head + body).endswith(b"\r\n\r\nUNSCANNED")


def test_a_request_with_no_content_length_ends_at_the_half_close(daemon):
    envelope = b"X-Envelope-From: sender@example.org\r\n"
    reply = exchange(daemon, b"HEADERS SPAMC/1.4\r\nUser: default\r\n\r\n" + envelope + GTUBE.replace(b"\n", b"\r\n"))
    head, _, body = reply.partition(b"\r\n\r\n")
    assert head == b"SPAMD/1.1 0 EX_OK\r\nContent-length: %d\r\nSpam: True ; 1000.0 / 5.0" % len(body)
    assert b"X-Spam-Flag: YES\r\n" in body and b"GTUBE-STANDARD" not in body
    assert exchange(daemon, b"SYMBOLS SPAMC/1.5\r\n\r\n" + OVERSIZE).endswith(b"UNSCANNED")
