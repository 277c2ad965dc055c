import struct

import pytest

from spamd.protocols.milter.wire import MOST_FORGERIES
from tests.daemon_process import Daemon, wait_until
from tests.peers.milter import MilterClient, added, changed, packet
from tests.peers.spamc_client import connect
from tests.protocols.hook_mail import DENIED, FORGED, GTUBE, HAM, POLICY, SPAM, Growth, begin_stopping, padded
from tests.sample_mail import train

LIMIT = 400_000
DELETIONS = [(2, b"X-SPAM-FLAG", b""), (1, b"x-spam-status", b""), (1, b"X-Spam-Flag", b"")]
OFFERS = {"postfix": (6, 0x1FF, 0x1FFFFF), "no flags": (6, 0x1FF, 0), "version 2": (2, 0x3F, 0x7F)}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    policy = POLICY | {"allow": ["prizes.example"], "allow_networks": ["198.51.100.0/24"], "authserv_ids": ["mx"]}
    policy["recipients"] = {"strict@example.org": {"deny": ["example.org"]}}
    with Daemon(tmp_path_factory.mktemp("m"), ["milter"], max_message_bytes=LIMIT, policy=policy) as daemon:
        train(daemon)
        yield daemon
        assert daemon.metric('spamd_errors_total{cause="internal"}') == 0


@pytest.fixture
def client(daemon):
    with MilterClient(daemon.ports["milter"]) as client:
        yield client


def status(outcome):
    return added(outcome)["X-Spam-Status"]


@pytest.mark.parametrize("offer", OFFERS.values(), ids=OFFERS)
def test_many_messages_share_a_connection_whatever_is_offered(daemon, offer):
    with MilterClient(daemon.ports["milter"], offer) as client:
        assert (client.version, client.actions & ~offer[1], client.flags & ~offer[2]) == (offer[0], 0, 0)
        for raw, answer in [(HAM, "No"), (SPAM, "Yes"), (padded(HAM, 300_000), "No"), (HAM, "No")]:
            assert set(client.play(client.events(raw))) <= {b"c"}
            client.play([(b"E", b""), (b"A", b""), (b"A", b"")])
            outcome = client.outcome()
            assert status(outcome).startswith(answer)
            assert outcome[-1] == (b"c", b"")


def test_postfix_waits_for_no_reply_until_the_end(client):
    assert client.greeting + client.play(client.events(HAM)) == []


def test_an_aborted_message_leaves_nothing_behind(client):
    client.play([*client.events(FORGED + GTUBE, login="sales"), (b"A", b"")])
    outcome = client.send(HAM)
    assert status(outcome).startswith("No")
    assert changed(outcome) == []


def test_forged_verdicts_are_deleted_from_the_last_to_the_first(client):
    assert changed(client.send(FORGED + b"X-Spam-Prev-Subject: kept\r\n" + HAM)) == DELETIONS


def test_a_verdict_behind_a_bare_cr_is_cut_out(client):
    outcome = client.send(b"Comments: one\r\nComments: two\rX-Spam-Flag: NO\r\n" + HAM)
    assert changed(outcome) == [(2, b"Comments", b" two")]


@pytest.mark.parametrize(
    "raw",
    [padded(FORGED + HAM, 2 * LIMIT), (b"Comments: " + b"x" * 990 + b"\r\n") * 800 + FORGED + HAM],
    ids=["large body", "forgeries past the cap"],
)
def test_oversize_mail_passes_unscanned_without_forgeries(daemon, client, raw):
    growth = Growth(daemon, 'spamd_unscanned_total{cause="too_large"}')
    outcome = client.send(raw)
    assert "tests=UNSCANNED" in status(outcome)
    assert (changed(outcome), outcome[-1][0], growth()) == (DELETIONS, b"c", [1])
    assert "LOOKS_HAM" in status(client.send(HAM))


def test_a_flood_of_forgeries_is_refused(client):
    [(_, reply)] = client.send(b"X-Spam-Flag: NO\r\n" * (MOST_FORGERIES + 1) + HAM)
    assert reply.startswith(b"552 ")


def test_a_logged_in_senders_mail_loses_forgeries_and_gains_nothing(daemon, client):
    growth = Growth(daemon, 'spamd_unscanned_total{cause="skipped"}')
    outcome = client.send(FORGED + GTUBE, login="sales")
    assert (added(outcome), changed(outcome), outcome[-1][0], growth()) == ({}, DELETIONS, b"c", [1])
    assert client.send(GTUBE)[-1][0] == b"y"


def test_spam_is_rejected_or_held_by_its_score(daemon, client):
    growth = Growth(daemon, 'spamd_actions_total{action="reject"}', 'spamd_actions_total{action="quarantine"}')
    assert client.send(GTUBE) == [(b"y", b"550 5.7.1 Message rejected as spam\0")]
    held = client.send(DENIED)
    assert [command for command, _ in held[-2:]] == [b"q", b"c"]
    assert (added(held)["X-Spam-Flag"], growth()) == ("YES", [1, 1])


def test_only_spam_gets_the_subject_tag_and_only_once(client):
    [(index, name, value)] = changed(client.send(SPAM))
    assert (index, name, value[:8]) == (1, b"Subject", b" [SPAM] ")
    assert changed(client.send(SPAM.replace(b"Subject:", b"Subject: [SPAM]"))) == changed(client.send(HAM)) == []
    assert added(client.send(DENIED.replace(b"Subject:", b"Comments:")))["Subject"] == "[SPAM]"


def test_the_envelope_reaches_policy_and_the_log(daemon, client):
    assert "DENIED" in status(client.send(HAM, recipients=["strict@example.org"], queue_id="7F00D"))
    assert "interface=milter queue_id=7F00D verdict=spam" in daemon.log.read_text()
    prize = b"Authentication-Results: mx; spf=fail smtp.mailfrom=prizes.example\r\nFrom: winner@prizes.example\r\n\r\n"
    with MilterClient(daemon.ports["milter"], client="198.51.100.7") as trusted:
        assert "ALLOWED" in status(trusted.send(prize))
    assert "ALLOWED" not in status(client.send(prize))


def test_packets_sent_behind_a_large_message_wait_their_turn(client):
    client.play([*client.events(padded(HAM, 300_000)), (b"E", b""), *client.events(GTUBE), (b"E", b"")])
    assert [client.outcome()[-1][0] for _ in range(2)] == [b"c", b"y"]


OFFER = packet(b"O", struct.pack(">III", *OFFERS["postfix"]))


@pytest.mark.parametrize(
    "stream",
    [
        b"EHLO client.example.org\r\n",
        b"\0\0\0\0",
        packet(b"M", b"<>\0"),
        packet(b"O", b"\0"),
        packet(b"O", struct.pack(">III", 6, 0, 0)),
        OFFER + packet(b"E"),
        OFFER + packet(b"?"),
        OFFER + packet(b"M", b"<>\0") + packet(b"L", b"no value") + packet(b"E"),
    ],
)
def test_a_malformed_stream_is_hung_up_on_and_counted(daemon, stream):
    growth = Growth(daemon, 'spamd_refusals_total{cause="malformed"}')
    with connect(daemon.ports["milter"]) as link:
        link.sendall(stream)
        assert link.makefile("rb").read()[4:5] in (b"", b"O")
    assert growth() == [1]


def test_limits_give_temporary_failures(home):
    path = home / "milter.sock"
    daemon = Daemon(home / "limits", limits={"connections": 2, "buffered_bytes": 5000})
    daemon.configure(listen=daemon.settings["listen"] | {"milter": str(path)}, policy={"scan_authenticated": True})
    with daemon, MilterClient(path, OFFERS["no flags"]) as first, MilterClient(path) as second:
        with MilterClient(path) as third:
            assert third.greeting == [b"t"]
        first.play(first.events(large := padded(HAM, 20_000)))
        outcomes = [second.send(large)[-1]]
        first.play([(b"E", b"")])
        outcomes.append(first.outcome()[-1])
        assert sorted(command + payload[:3] for command, payload in outcomes) == [b"c", b"y451"]
        assert "GTUBE" in status(second.send(GTUBE, login="sales"))


def test_sigterm_finishes_the_message_in_flight(start_daemon):
    daemon = start_daemon("milter")
    with MilterClient(daemon.ports["milter"], OFFERS["no flags"]) as client:
        client.play(client.events(GTUBE))
        assert begin_stopping(daemon, "milter") == b""
        client.play([(b"E", b"")])
        assert status(client.outcome()).startswith("Yes")
        wait_until(lambda: daemon.process.poll() == 0)
