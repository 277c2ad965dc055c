import asyncio
import signal
import threading
from contextlib import ExitStack
from itertools import product
from unittest.mock import Mock

import pytest

from spamd.filter.access.callers import Callers
from spamd.filter.users.names import UserNames
from spamd.protocols.connections import ConnectionLimiter
from spamd.protocols.smtp import server as smtp
from spamd.settings.schema import MailServers, Settings
from tests.daemon_process import Daemon, free_port, wait_until
from tests.peers.smtp import EXTENSIONS, Sink, SmtpClient, stuffed
from tests.protocols.hook_mail import (
    AWKWARD,
    DENIED,
    FORGED,
    GTUBE,
    HAM,
    POLICY,
    Growth,
    begin_stopping,
    client_of,
    padded,
    without_verdict,
)

LIMIT = 3_000_000
INTERFACES = ("smtp", "lmtp")
THREE = (b"a@example.org", b"b@example.org", b"c@example.org")
RELAY_ERRORS = 'spamd_errors_total{cause="relay"}'
pairings = pytest.mark.parametrize(
    ("interface", "sink"), [("smtp", "smtp"), ("lmtp", "smtp"), ("lmtp", "lmtp")], indirect=["sink"]
)


@pytest.fixture(scope="module")
def sinks(tmp_path_factory):
    """A daemon in front of an SMTP sink, and one in front of an LMTP sink on a Unix socket."""
    policy = POLICY | {"allow": ["example.org"], "allow_networks": ["2001:db8::/32", "127.0.0.0/8"]}
    settings = {"max_message_bytes": LIMIT, "policy": policy, "limits": {"recipients": 4}}
    with ExitStack() as stack:
        sinks = {"smtp": Sink(), "lmtp": Sink(lmtp=True, path=tmp_path_factory.mktemp("s") / "lmtp")}
        for sink in sinks.values():
            daemon = Daemon(tmp_path_factory.mktemp("s"), INTERFACES, relay=stack.enter_context(sink).url, **settings)
            sink.daemon = stack.enter_context(daemon)
        yield sinks
        assert not any(sink.daemon.metric('spamd_errors_total{cause="internal"}') for sink in sinks.values())


@pytest.fixture
def sink(sinks, request):
    sink = sinks[getattr(request, "param", "smtp")]
    sink.hang_up()
    sink.messages, sink.links, sink.extensions, sink.lenient = [], [], EXTENSIONS, False
    sink.script = lambda line: None
    return sink


@pytest.fixture
def client(sink):
    with client_of(sink.daemon) as client:
        yield client


@pairings
@pytest.mark.parametrize("size", [0, 2_000_000])
def test_forgeries_go_and_every_other_byte_stays(interface, sink, size):
    raw = AWKWARD + (b".dotted\r\n" + b"x" * 100_000 + b"\r\n") * (size // 100_000)
    with client_of(sink.daemon, interface) as client:
        assert client.send(FORGED + raw, THREE) == [250] * (3 if interface == "lmtp" else 1)
    [message] = sink.messages
    assert message.data.startswith(b"X-Spam-Status: No")
    assert (without_verdict(message.data), message.recipients) == (raw, list(THREE))


@pairings
@pytest.mark.parametrize("extensions", [EXTENSIONS, ()], ids=["pipelined", "in step"])
def test_the_next_hops_refusal_of_a_recipient_reaches_the_client(interface, sink, extensions):
    sink.extensions = extensions
    sink.script = {b"RCPT TO:<a@example.org>": b"550 5.1.1 Unknown", b"RCPT TO:<b@example.org>": b"452 4.2.2 Full"}.get
    with client_of(sink.daemon, interface) as client:
        assert client.begin(THREE) == [250, 550, 452, 250, 354]
        assert client.end(stuffed(HAM)) == [250]
        assert client.begin(THREE[:2]) == [250, 550, 452, 503]
    assert [message.recipients for message in sink.messages] == [[THREE[2]]]


@pytest.mark.parametrize("sink", ["lmtp"], indirect=True)
@pytest.mark.parametrize(
    ("replies", "codes"),
    [
        ((None, b"552 Full", None), [250, 552, 250]),
        ((b"550 No", b"452 Full", b"550 No"), [550, 452, 550]),
        ((None, b"", None), [250, 451, 451]),
    ],
)
def test_no_recipient_is_lost_when_lmtp_fails_only_some(sink, replies, codes):
    sink.script = {b"." + to: reply for to, reply in zip(THREE, replies, strict=True)}.get
    with client_of(sink.daemon, "lmtp") as client:
        assert client.send(HAM, THREE) == codes


@pytest.mark.parametrize("sink", ["lmtp"], indirect=True)
def test_smtp_before_lmtp_takes_one_recipient_at_a_time_so_nobody_gets_two_copies(sink, client):
    sink.script = {b".b@example.org": b"552 Full", b"RCPT TO:<gone@example.org>": b"550 Unknown"}.get
    waiting, outcomes = [b"gone@example.org", *THREE], {}
    while waiting:
        codes = dict(zip(waiting, client.begin(waiting)[1:-1], strict=True))
        [final] = client.end(stuffed(HAM))
        outcomes |= {to: final if code == 250 else code for to, code in codes.items()}
        waiting = [to for to in waiting if outcomes[to] == 452]
    assert list(outcomes.values()) == [550, 250, 552, 250]
    assert [message.recipients for message in sink.messages] == [[THREE[0]], [THREE[2]]]


@pytest.mark.parametrize(
    ("line", "reply", "code"),
    [
        (b".", b"554 No", 554),
        (b".", b"452 Full", 452),
        (b".", b"421 Bye", 451),
        (b".", b"", 451),
        (b".", b"nonsense", 451),
        (b"DATA", b"554 No", 554),
        (b"DATA", b"250 Too soon", 451),
        (b"DATA", b"354 Go on\r\n250 Too soon", 451),
    ],
)
def test_only_the_next_hops_acceptance_is_a_250(sink, line, reply, code):
    sink.script = {line: reply}.get
    with client_of(sink.daemon, "lmtp") as client:
        assert client.send(HAM, THREE) == [code] * 3
        assert sink.messages == []
        sink.script = {}.get
        assert client.send(HAM) == [250]


@pytest.mark.parametrize(
    ("line", "reply", "codes"),
    [
        (b"CONNECT", b"554 Go away", [451, 451, 503]),
        (b"MAIL FROM:<sender@example.org>", b"452 Later", [452, 452, 503]),
        (b"MAIL FROM:<sender@example.org>", b"550 Never", [550, 550, 503]),
    ],
)
def test_a_failed_start_leaves_the_session_usable(sink, client, line, reply, codes):
    sink.hang_up()
    sink.script = {line: reply}.get
    assert client.begin() == codes
    sink.script = {}.get
    assert client.send(HAM) == [250]


def test_a_next_hop_lost_between_recipients_defers_them_all(sink, client):
    sink.script = {b"RCPT TO:<b@example.org>": b""}.get
    commands = [b"MAIL FROM:<>", *(b"RCPT TO:<%b>" % to for to in THREE), b"DATA", b"RSET"]
    assert [client.codes(command)[0] for command in commands] == [250, 250, 451, 451, 451, 250]


def test_connections_to_the_next_hop_are_reused_and_then_closed(sink):
    for _ in range(3):
        with client_of(sink.daemon) as client:
            assert client.send(HAM) == [250]
    [link] = sink.links
    wait_until(lambda: link.fileno() < 0)


@pytest.mark.parametrize("reply", [b"", b"421 Timeout", b"452 Too many messages", b"550 Enough"])
def test_a_stale_connection_causes_no_failure_and_no_duplicate(sink, client, reply):
    growth = Growth(sink.daemon, RELAY_ERRORS)
    assert client.send(HAM) == [250]
    sink.script = lambda line: reply if line.startswith(b"MAIL") and len(sink.links) == 1 else None
    assert client.send(HAM) == [250]
    sink.hang_up()
    assert client.send(HAM) == [250]
    assert (len(sink.messages), growth()) == (3, [0])


@pytest.mark.parametrize("lenient", [False, True])
def test_a_false_end_of_data_never_becomes_a_second_message(sink, client, lenient):
    sink.lenient = lenient
    second = b"MAIL FROM:<a@example.org>\r\nRCPT TO:<b@example.org>\r\nDATA\r\nSubject: second\r\n\r\ntext\r\n"
    ends = [before + b"." + after for before, after in product([b"\r\n", b"\n", b"\r"], repeat=2)][1:]
    for end, first in product([*ends, b"\r\n..\n", b"\n.\r\r\n"], [HAM + b"text", b"Subject: first"]):
        assert client.begin()[-1] == 354
        assert client.end(first + end + second + b".\r\n") == [250]
        [message] = sink.messages
        assert message.data.endswith(second)
        sink.messages.clear()


@pytest.mark.parametrize(
    ("extensions", "expected"),
    [
        (EXTENSIONS, None),
        ((), ["MAIL FROM:<>", 'RCPT TO:<"caf\xe9 >x"@example.org.>', f"RCPT TO:<{'x' * 900}@example.org>"]),
    ],
)
def test_the_envelope_is_passed_on_as_far_as_the_next_hop_understands_it(sink, client, extensions, expected):
    sink.extensions = extensions
    sink.hang_up()
    commands = [
        "XFORWARD NAME=[UNAVAILABLE] ADDR=192.0.2.1 HELO=a+2Bb",
        "MAIL FROM:<> SIZE=300 body=8BITMIME SMTPUTF8 RET=HDRS ENVID=MixedCase",
        'RCPT TO:<"caf\xe9 >x"@example.org.> NOTIFY=SUCCESS,FAILURE ORCPT=rfc822;Mixed+2Bcase@example.org',
        f"RCPT TO:<{'x' * 900}@example.org>",
    ]
    assert client.codes(*map(str.encode, commands), b"DATA") == [250, 250, 250, 250, 354]
    assert client.end(stuffed(HAM)) == [250]
    assert [line.decode() for line in sink.messages[0].commands] == (expected or commands)


def test_a_next_hop_without_ehlo_is_greeted_with_helo(sink, client):
    sink.hang_up()
    sink.script = lambda line: b"502 What?" if line.startswith(b"EHLO") else None
    assert client.send(HAM) == [250]


def test_xforward_names_the_client_for_one_message(sink, client):
    assert client.codes(b"XFORWARD ADDR=IPV6:2001:DB8::1", b"XFORWARD IDENT=7F+300D") == [250, 250]
    assert client.send(HAM) == client.send(HAM) == [250]
    assert [b"x-spamd-client: 2001:db8::1/" in message.data.lower() for message in sink.messages] == [True, False]
    wait_until(lambda: "interface=smtp queue_id=7F00D verdict=ham" in sink.daemon.log.read_text())


def session_from(address, networks, commands):
    """A test may not use the network, so the connection is a stand-in."""
    ends = {"peername": (address, 40000), "sockname": ("192.0.2.25", 25)}
    transport = Mock(get_extra_info=ends.get)
    transport.is_closing = lambda: transport.close.called
    settings = Settings(mail_servers=MailServers(networks=networks))
    service = Mock(settings=settings, callers=Callers(settings, UserNames(settings.users)))

    async def talk():
        connection = smtp.listener(ConnectionLimiter(service, "smtp", 100))()
        connection.connection_made(transport)
        connection.data_received(commands)
        await asyncio.sleep(0)
        connection.connection_lost(None)

    asyncio.run(talk())
    return [call.args[0] for call in transport.write.call_args_list]


@pytest.mark.parametrize("address", ["192.0.2.1", "::ffff:192.0.2.1"])
def test_another_host_is_heard_only_if_the_settings_name_it(address):
    commands = b"HELO client.example.org\r\nXFORWARD ADDR=198.51.100.7\r\n"
    for networks in [], ["192.0.2.128/25"]:
        [refusal] = session_from(address, networks, commands)
        assert (refusal[:4], b"mail_servers.networks" in refusal) == (b"421 ", True)
    assert [reply[:3] for reply in session_from(address, ["192.0.2.0/25"], commands)] == [b"220", b"250", b"250"]


@pytest.mark.parametrize("interface", INTERFACES)
def test_dsn_is_offered_only_while_the_next_hop_offers_it(sink, interface):
    def is_offered():
        with client_of(sink.daemon, interface) as client:
            return b"250-DSN\r\n" in client.extensions

    wait_until(is_offered)
    sink.extensions = [name for name in EXTENSIONS if name != "DSN"]
    sink.hang_up()
    wait_until(lambda: not is_offered())


def test_extensions_are_advertised(client):
    offered = {line[4:] for line in client.extensions.decode().splitlines()}
    assert offered > {*EXTENSIONS, f"SIZE {LIMIT}"} - {"SIZE"}


def test_mail_past_the_advertised_size_is_refused(sink):
    growth = Growth(sink.daemon, 'spamd_refusals_total{cause="too_large"}')
    with client_of(sink.daemon, "lmtp") as client:
        assert client.codes(b"MAIL FROM:<> SIZE=%d" % (LIMIT + 1)) == [552]
        assert client.send(padded(HAM, LIMIT + 1000), THREE) == [552] * 3
        assert client.send(HAM + b"x" * (LIMIT - len(HAM) - 2) + b"\r\n") == [250]
    assert (len(sink.messages), growth()) == (1, [2])


def test_recipients_past_the_limit_are_deferred(sink, client):
    sink.script = {b"RCPT TO:<a@example.org>": b"550 Unknown"}.get
    assert client.begin(THREE * 3) == [250, 550, 250, 250, 550, 250, 250, 452, 452, 452, 354]


def test_spam_is_rejected_or_marked_for_holding_by_its_score(sink):
    series = 'spamd_actions_total{action="reject"}', 'spamd_actions_total{action="quarantine"}'
    growth = Growth(sink.daemon, *series, "spamd_relay_seconds_count")
    with client_of(sink.daemon, "lmtp") as client:
        assert client.send(GTUBE, THREE) == [550] * 3
        assert client.send(DENIED) == client.send(b"X-Spam-Quarantine: YES\r\n" + HAM) == [250]
    held, ham = (message.data for message in sink.messages)
    assert without_verdict(held) == b"X-Spam-Quarantine: YES\r\n" + DENIED.replace(b"Subject:", b"Subject: [SPAM]")
    assert (without_verdict(ham), growth()) == (HAM, [1, 1, 2])


def test_a_whole_session_may_be_sent_at_once(sink, client):
    raws = [HAM, b"", b"Subject: no body\r\n", padded(HAM, 500_000), b"\r\n"]
    client.link.sendall(b"".join(b"MAIL FROM:<>\r\nrcpt to:<a@example.org>\r\nDATA\r\n" + stuffed(raw) for raw in raws))
    assert [client.reply()[:3] for _ in range(20)] == [b"250", b"250", b"354", b"250"] * 5
    assert [without_verdict(message.data) for message in sink.messages] == raws


def test_bad_commands_are_refused_in_order_and_never_quoted(sink, client):
    script = {
        b"RCPT TO:<secret@example.org>": 503,
        b"DATA": 503,
        b"secret words": 500,
        b"LHLO secret": 500,
        b"XFORWARD secret=1": 501,
        b"MAIL secret": 501,
        b"MAIL FROM:<" + b"secret" * 1000 + b">": 500,
        b"NOOP ".ljust(4096, b"x"): 250,
        b"NOOP ".ljust(4097, b"x"): 500,
        b"MAIL FROM:<a@example.org>": 250,
        b"RCPT TO:<secret@example.org>\rRSET": 501,
        b"RCPT TO:<a@example.org>": 250,
        b"RCPT TO:": 501,
        b"MAIL FROM:<secret@example.org>": 503,
        b"XFORWARD NAME=secret": 503,
        b"VRFY secret": 252,
        b"VRFY " + b"(" * 2000: 252,
        b"VRFY <": 252,
        b"VRFY a@": 252,
        b"NOOP": 250,
        b"QUIT": 221,
    }
    replies = client.ask(*script)
    assert [int(reply[:3]) for reply in replies] == list(script.values())
    assert b"secret" not in (b"".join(replies) + sink.daemon.log.read_bytes()).lower()


def test_a_client_that_vanishes_delivers_nothing(sink):
    with client_of(sink.daemon) as client:
        client.begin()
        client.link.sendall(HAM)
    wait_until(lambda: sink.links[0].fileno() < 0)
    assert sink.messages == []


def test_a_dead_or_slow_next_hop_defers_mail_until_a_reload_names_another(start_daemon):
    limits = {"relay_seconds": 1.5, "idle_seconds": 1}
    daemon, hurry = start_daemon("smtp", relay=f"smtp://127.0.0.1:{free_port()}", limits=limits), threading.Event()
    with Sink() as sink, client_of(daemon) as client:
        assert client.begin() == [451, 451, 503]
        daemon.configure(relay=sink.url)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: client.codes(b"MAIL FROM:<>", b"RSET") == [250, 250])
        sink.script = lambda line: hurry.wait() and b"" if line == b"." else None
        assert client.send(HAM) == [451]

        def stop_reading(line):
            if line == b"DATA":
                sink.links[-1].sendall(b"354 Go on\r\n")
                return hurry.wait() and b""
            return None

        sink.script = stop_reading
        assert client.send(padded(HAM, 20_000_000)) == [451]
        hurry.set()
        assert client.reply().startswith(b"421 ")
    assert daemon.metric(RELAY_ERRORS) >= 3
    assert "limits.relay_seconds" in daemon.log.read_text()


def test_a_reload_keeps_the_next_hop_of_a_listener_that_stays_open(start_daemon):
    with Sink() as sink:
        daemon = start_daemon("smtp", relay=sink.url)
        listen = daemon.settings["listen"] | {"smtp": None}
        for count, relay in enumerate([None, f"smtp://127.0.0.1:{daemon.ports['smtp']}"], 1):
            daemon.configure(relay=relay, listen=listen, max_message_bytes=LIMIT + count)
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(lambda count=count: daemon.call("/v1/status")["max_message_bytes"] == LIMIT + count)
            with client_of(daemon) as client:
                assert client.send(HAM) == [250]
    assert daemon.log.read_text().count("reloaded needs_restart=listen,relay") == 2


def test_limits_on_connections_and_memory_are_temporary_failures(home):
    path = home / "smtp.sock"
    with Sink() as sink:
        daemon = Daemon(home / "limits", relay=sink.url, limits={"connections": 2, "buffered_bytes": 5000})
        daemon.configure(listen=daemon.settings["listen"] | {"smtp": str(path)})
        with daemon, SmtpClient(path) as first, SmtpClient(path) as second:
            with SmtpClient(path) as third:
                assert third.greeting.startswith(b"421 ")
            assert first.codes(b"XFORWARD ADDR=192.0.2.1") == [250]
            first.begin()
            first.link.sendall(large := padded(HAM, 20_000))
            outcomes = second.send(large) + first.end(b".\r\n")
            assert (sorted(outcomes), second.send(large)) == ([250, 451], [250])


def test_sigterm_finishes_the_message_in_flight(start_daemon):
    with Sink() as sink, client_of(daemon := start_daemon("smtp", relay=sink.url)) as client:
        client.begin()
        client.link.sendall(HAM[:100])
        assert b"\r\n421 " in begin_stopping(daemon, "smtp")
        assert client.end(stuffed(HAM[100:])) == [250]
        assert daemon.process.wait(60) == 0
        assert without_verdict(sink.messages[0].data) == HAM
