"""One client, however greedy or slow, must not keep the others from being served."""

import os
import random
import select
import signal
import socket
import struct
import time
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.daemon_process import Daemon, wait_until
from tests.peers.milter import MilterClient, added, packet
from tests.peers.smtp import Sink
from tests.peers.spamc_client import ask, connect, read_to_end, request
from tests.protocols.hook_mail import GTUBE, client_of, padded
from tests.protocols.other_accounts import STRANGER, account, needs_root

CONNECTIONS, MEMORY = 20, 4 << 20
LISTENERS = ("spamc", "http", "milter", "smtp")
LARGE = padded(GTUBE, 200_000)
OFFER = packet(b"O", struct.pack(">III", 6, 0x1FF, 0x1FFFFF))
# The kernel holds back a spamc or HTTP connection until it has sent something.
FIRST_BYTE = {"spamc": b"C", "http": b"G", "milter": b"", "smtp": b""}
MAIL = OFFER + packet(b"M", b"<>\0")


def running(home, **limits):
    with Sink(keep=False) as sink, Daemon(home, ["milter", "smtp"], relay=sink.url, limits=limits) as daemon:
        yield daemon
        assert daemon.metric('spamd_errors_total{cause="internal"}') == 0


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    yield from running(tmp_path_factory.mktemp("l"), connections=CONNECTIONS, buffered_bytes=MEMORY)


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    yield from running(tmp_path_factory.mktemp("l"), idle_seconds=0.5)


@pytest.fixture
def hog(daemon):
    """Opens connections that send something and then neither send nor read."""
    with ExitStack() as stack:

        def connections(interface, count, data=b"", uid=STRANGER):
            for _ in range(count):
                with account(uid):
                    link = stack.enter_context(connect(daemon.ports[interface]))
                with suppress(OSError):
                    link.sendall(data)

        yield connections


def is_served(daemon, interface, raw=LARGE):
    if interface == "spamc":
        return b"Spam: True" in ask(daemon.ports["spamc"], "CHECK", raw)
    if interface == "http":
        return daemon.request("POST", "/v1/check", raw)[0] == 200
    if interface == "milter":
        with MilterClient(daemon.ports["milter"]) as client:
            return not client.greeting and "X-Spam-Flag" in added(client.send(raw))
    with client_of(daemon) as client:
        return client.greeting.startswith(b"220") and client.send(raw) == [250]


def unfinished(daemon, interface, size):
    start = {
        "spamc": b"PROCESS SPAMC/1.5\r\n\r\n",
        "http": b"POST /v1/check HTTP/1.0\r\nAuthorization: Bearer %b\r\nContent-Length: 99000000\r\n\r\n"
        % daemon.token.encode(),
        "milter": MAIL + packet(b"B", b"x" * (size + 1))[:5],
        "smtp": b"EHLO a\r\nMAIL FROM:<>\r\nRCPT TO:<a@example.org>\r\nDATA\r\n",
    }
    return start[interface] + b"x" * size


def peak_memory(daemon, *, reset=False):
    process = Path(f"/proc/{daemon.children('worker')[0]}")
    if reset:
        (process / "clear_refs").write_text("5")
    return int((process / "status").read_text().partition("VmHWM:")[2].split()[0]) << 10


@needs_root
@pytest.mark.parametrize("interface", LISTENERS)
@pytest.mark.parametrize("greed", ["connections", "memory"])
def test_another_accounts_greed_turns_no_mail_away(daemon, hog, interface, greed):
    if greed == "connections":
        hog(interface, 3 * CONNECTIONS, OFFER if interface == "milter" else FIRST_BYTE[interface])
    else:
        hog(interface, 8, unfinished(daemon, interface, MEMORY // 4))
    assert [each for each in LISTENERS if not is_served(daemon, each)] == []
    assert daemon.request("GET", "/healthz")[0] == 200


@needs_root
@pytest.mark.parametrize(
    ("interface", "count", "data"),
    [
        ("milter", 19, MAIL + packet(b"B", b"x" * 4_000_000)[:-1]),
        ("milter", 19, MAIL + packet(b"D", b"x" * 4_000_000)[:-1]),
        ("milter", 4, MAIL + packet(b"B", b"xy") * 400_000),
        ("milter", 19, MAIL + packet(b"L", b"X-Spam-" + b"x" * 990 + b"\0\0") * 4000),
        ("spamc", 2, request("PROCESS", zlib.compress(bytes(90 << 20), 1), "Compress: zlib")),
        ("spamc", 19, request("PROCESS", zlib.compress(bytes(3 << 20)), "Compress: zlib")),
    ],
    ids=["unfinished body", "unfinished macros", "tiny packets", "forgeries", "inflated", "unread replies"],
)
def test_no_buffer_escapes_the_budget(daemon, hog, interface, count, data):
    before = peak_memory(daemon, reset=True)
    hog(interface, count, data)
    wait_until(lambda: is_served(daemon, interface))
    assert peak_memory(daemon) - before < 8 * MEMORY


@needs_root
def test_a_mail_servers_quiet_sessions_are_never_the_ones_to_go(daemon, hog):
    with ExitStack() as stack:
        sessions = [stack.enter_context(MilterClient(daemon.ports["milter"])) for _ in range(CONNECTIONS - 2)]
        hog("milter", CONNECTIONS, OFFER)
        assert all("X-Spam-Flag" in added(session.send(GTUBE)) for session in sessions)


@needs_root
@pytest.mark.parametrize("interface", ["spamc", "milter"])
def test_a_strangers_queue_of_work_does_not_come_before_the_mail(daemon, hog, interface):
    [worker], mark = daemon.children("worker"), f"before-{interface}"
    scan = request("CHECK", GTUBE) if interface == "spamc" else MAIL + packet(b"E")
    with ExitStack() as stack, MilterClient(daemon.ports["milter"]) as server:
        with account(STRANGER):
            links = [stack.enter_context(connect(daemon.ports[interface])) for _ in range(CONNECTIONS - 2)]
        for link in links:
            link.sendall(scan[:1])
        assert is_served(daemon, interface, GTUBE)  # By now they have all been accepted.
        os.kill(worker, signal.SIGSTOP)
        for link in links:
            link.sendall(scan[1:])
        server.play([*server.events(GTUBE, queue_id=mark), (b"E", b"")])
        os.kill(worker, signal.SIGCONT)
        wait_until(lambda: daemon.log.read_text().partition(mark)[2].count("scan interface") > len(links) // 2)


def test_any_number_of_pipelined_http_requests_are_answered(daemon):
    with connect(daemon.ports["http"]) as link:
        link.sendall(b"GET /none HTTP/1.1\r\nHost: a\r\n\r\n" * 500 + b"GET /none HTTP/1.0\r\n\r\n")
        assert read_to_end(link).count(b" 404 Not Found") == 501


@pytest.mark.parametrize("size", [b"100000000000", b"268435457"])
@pytest.mark.parametrize("verb", [b"CHECK", b"REPORT", b"PROCESS", b"TELL"])
def test_an_absurd_length_is_refused_before_any_of_it_is_sent(daemon, verb, size):
    with connect(daemon.ports["spamc"]) as link:
        link.sendall(b"%b SPAMC/1.5\r\nContent-length: %b\r\n\r\n" % (verb, size))
        assert read_to_end(link).startswith(b"SPAMD/1.0 65 The message is larger than max_message_bytes")


def test_a_milter_client_cannot_queue_up_work(daemon):
    with MilterClient(daemon.ports["milter"]) as client:
        client.link.sendall((packet(b"M", b"<>\0") + packet(b"E")) * 500)
        assert client.reply() == (b"", b"")


@needs_root
@pytest.mark.parametrize("interface", LISTENERS)
def test_a_callers_own_stalled_connections_give_way_to_its_next(daemon, hog, interface):
    hog(interface, 1, unfinished(daemon, interface, MEMORY - 1000), uid=0)
    hog(interface, CONNECTIONS - 2, FIRST_BYTE[interface], uid=0)
    wait_until(lambda: is_served(daemon, interface))


def test_healthz_says_when_mail_is_turned_away(start_daemon):
    daemon = start_daemon("milter", limits={"connections": 2})
    with MilterClient(daemon.ports["milter"]), MilterClient(daemon.ports["milter"]):
        assert daemon.request("GET", "/healthz")[0] == 200
        assert not is_served(daemon, "milter")
        assert daemon.request("GET", "/healthz") == (503, b'{"status":"turning mail away"}')
        assert "A listener is full" in daemon.call("/v1/status")["advice"][0]["finding"]


def test_a_trickle_does_not_put_off_the_deadline(impatient):
    starts = [(interface, unfinished(impatient, interface, 5000)[:-4000]) for interface in LISTENERS]
    starts += [("spamc", b"CHECK SPAMC/1.5\r\nUser: "), ("http", b"GET /"), ("smtp", b"NOOP "), ("milter", b"\0\1\0\0")]
    with ExitStack() as stack:
        links = [stack.enter_context(connect(impatient.ports[interface])) for interface, _ in starts]
        for link, (_, start) in zip(links, starts, strict=True):
            link.sendall(start)

        def is_open(link):
            with suppress(OSError):
                return link.send(b"x") and (not select.select([link], [], [], 0)[0] or link.recv(4096))

        wait_until(lambda: not [link for link in links if is_open(link)])


def test_a_slow_but_steady_sender_is_served(impatient):
    data = request("CHECK", LARGE)
    with connect(impatient.ports["spamc"]) as link:
        for start in range(0, len(data), 2000):
            link.sendall(data[start : start + 2000])
            time.sleep(0.02)
        assert b"Spam: True" in read_to_end(link)


def test_the_milter_waits_while_the_mail_server_hears_its_own_client(impatient):
    """Postfix sends nothing during DATA or NOOPs, and its last write may have ended inside a packet."""
    with ExitStack() as stack:
        sessions = [stack.enter_context(MilterClient(impatient.ports["milter"])) for _ in range(4)]
        packets = [packet(*event) for event in [*sessions[0].events(GTUBE), (b"E", b"")]]
        stream, envelope = b"".join(packets), len(b"".join(packets[:3]))
        cuts = [0, envelope - 3, envelope, len(b"".join(packets[:5]))]
        for session, cut in zip(sessions, cuts, strict=True):
            session.link.sendall(stream[:cut])
        for _ in range(2):
            with connect(impatient.ports["milter"]) as stranger_to_the_protocol:
                assert read_to_end(stranger_to_the_protocol) == b""
        for session, cut in zip(sessions, cuts, strict=True):
            session.link.sendall(stream[cut:])
            assert added(session.outcome())["X-Spam-Flag"] == "YES"


@pytest.mark.parametrize("interface", LISTENERS)
def test_a_client_may_go_at_any_point_and_leaves_nothing_behind(daemon, interface):
    session = {
        "spamc": request("REPORT", GTUBE),
        "http": b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n"
        b"POST /v1/check HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n"
        b"Authorization: Bearer %b\r\nContent-Length: %d\r\n\r\n%b" % (daemon.token.encode(), len(GTUBE), GTUBE),
        "milter": MAIL + packet(b"B", GTUBE) + packet(b"E"),
        "smtp": unfinished(daemon, "smtp", 0) + GTUBE + b".\r\nQUIT\r\n",
    }[interface]
    descriptors, dice = Path(f"/proc/{daemon.children('worker')[0]}/fd"), random.Random(1)
    before = len(os.listdir(descriptors))
    for _ in range(100):
        with connect(daemon.ports[interface]) as link, suppress(OSError):
            link.sendall(session[: dice.randrange(1, 2 * len(session))])
            link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", dice.randrange(2), 0))
    wait_until(lambda: is_served(daemon, interface))
    wait_until(lambda: len(os.listdir(descriptors)) <= before + (interface == "smtp"))  # One is the next hop's.
    assert daemon.metric('spamd_errors_total{cause="internal"}') == 0
