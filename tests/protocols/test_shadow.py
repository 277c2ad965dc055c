import signal
import subprocess

import pytest

from spamd.protocols.milter.wire import MOST_FORGERIES
from tests.daemon_process import Daemon, wait_until
from tests.peers import require
from tests.peers.milter import MilterClient, added, changed
from tests.peers.smtp import Sink
from tests.peers.spamc_client import ask
from tests.protocols.hook_mail import DENIED, GTUBE, HAM, POLICY, client_of, padded

OTHERS = b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=108\r\nX-Spamd-Result: default: True\r\nX-Spamd-Bar: ++\r\n"
FORGED = b"x-spamd-STATUS: FORGED,\r\n\tfolded\r\nX-Spamd-Score: FORGED\r\n"
each_spam = pytest.mark.parametrize("raw", [GTUBE, DENIED], ids=["refused when live", "held when live"])


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    settings = {"policy": POLICY | {"shadow": True}, "max_message_bytes": 400_000}
    with (
        Sink() as sink,
        Daemon(tmp_path_factory.mktemp("s"), ["milter", "smtp", "lmtp"], relay=sink.url, **settings) as daemon,
    ):
        daemon.sink = sink
        yield daemon


def after_our_headers(marked):
    assert marked.startswith(b"X-Spamd-Status: Yes, score=")
    return marked.partition(b"X-Spamd-Score: ")[2].partition(b"\n")[2]


@each_spam
def test_the_milter_only_replaces_its_own_two_headers(daemon, raw):
    with MilterClient(daemon.ports["milter"]) as client:
        outcome = client.send(OTHERS + FORGED + raw)
    assert [command for command, _ in outcome] == [b"m", b"m", b"i", b"i", b"c"]
    assert changed(outcome) == [(1, b"X-Spamd-Score", b""), (1, b"x-spamd-STATUS", b"")]
    assert (added(outcome)["X-Spamd-Status"][:4], float(added(outcome)["X-Spamd-Score"]) >= 100) == ("Yes,", True)


def test_the_milter_leaves_the_other_filters_headers_on_mail_that_it_does_not_scan(daemon):
    with MilterClient(daemon.ports["milter"]) as client:
        assert client.send(OTHERS + GTUBE, login="sales") == [(b"c", b"")]
        for raw in padded(OTHERS + HAM, 900_000), b"X-Spam-Flag: NO\r\n" * (MOST_FORGERIES + 1) + HAM:
            assert [command for command, _ in client.send(raw)] == [b"i", b"i", b"c"]


@each_spam
@pytest.mark.parametrize("interface", ["smtp", "lmtp"])
def test_smtp_and_lmtp_pass_spam_on_as_it_came(daemon, interface, raw):
    with client_of(daemon, interface) as client:
        assert client.send(OTHERS + FORGED + raw) == [250]
    assert after_our_headers(daemon.sink.messages.pop().data) == OTHERS + raw


@pytest.mark.parametrize("verb", ["CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS"])
def test_no_spamc_reply_gives_its_client_a_score_to_act_on(daemon, verb):
    head, _, body = ask(daemon.ports["spamc"], verb, OTHERS + FORGED + GTUBE).partition(b"\r\n\r\n")
    assert head.endswith(b"Spam: False ; 0.0 / 5.0")
    if verb in ("PROCESS", "HEADERS"):
        assert after_our_headers(body).startswith(OTHERS + GTUBE.partition(b"\r\n\r\n")[0])
    else:
        expected = {"SYMBOLS": b"GTUBE", "REPORT": b"shadow spam: 1000.0 points, 5.0 required (GTUBE)"}
        assert body.partition(b"\n")[0] == expected.get(verb, b"")


@pytest.mark.parametrize("option", ["-c", "-E"])
def test_spamc_exits_as_for_good_mail(daemon, option):
    command = [require("spamc"), "-F", "/dev/null", "-x", option, "-U", daemon.socket]
    assert subprocess.run(command, input=GTUBE, capture_output=True).returncode == 0


def test_verdicts_are_recorded_and_a_reload_goes_live_on_open_connections(daemon):
    with MilterClient(daemon.ports["milter"]) as client:
        assert client.send(GTUBE, queue_id="5AD0")[-1][0] == b"c"
        wait_until(lambda: "5AD0 verdict=spam score=1000.0 rule=GTUBE action=deliver" in daemon.log.read_text())
        daemon.configure(policy=POLICY)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: client.send(GTUBE)[-1][0] == b"y")
        deleted = {name.lower() for _, name, _ in changed(client.send(OTHERS + FORGED + HAM))}
    assert deleted == {b"x-spam-flag", b"x-spam-status", b"x-spamd-status", b"x-spamd-score"}
