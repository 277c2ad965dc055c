import pytest

from tests.daemon_process import Daemon
from tests.peers.milter import MilterClient, added, changed
from tests.peers.smtp import Sink
from tests.peers.spamc_client import ask
from tests.protocols.hook_mail import FORGED, GTUBE, HAM, client_of, padded
from tests.protocols.other_accounts import STRANGER, account, needs_root

POLICY = {
    "required_score": 6,
    "reject_score": 900,
    "recipients": {"lax.example": {"required_score": 7.5}, "off@example.org": {"enabled": False}},
}


@pytest.fixture(scope="module")
def daemon(shared_home):
    with Sink() as sink:
        settings = {"policy": POLICY, "relay": sink.url, "max_message_bytes": 50_000}
        with Daemon(shared_home / "spamd", ["milter", "smtp"], **settings) as daemon:
            daemon.sink = sink
            yield daemon


@pytest.mark.parametrize(("to", "required"), [("a@example.org", "6.0"), ("a@lax.example", "7.5")])
def test_every_hook_reports_the_recipients_required_score(daemon, to, required):
    port, header = daemon.ports["spamc"], f"required={required} "
    for raw in HAM, padded(HAM, 60_000):
        assert f"/ {required}\r\n".encode() in ask(port, "CHECK", raw, f"User: {to}")
        with MilterClient(daemon.ports["milter"]) as milter:
            assert header in added(milter.send(raw, recipients=[to]))["X-Spam-Status"]
    assert header.encode() in ask(port, "PROCESS", HAM, f"User: {to}")
    from_exim = f"From a\nX-Envelope-To: {to}\n".encode() + HAM
    assert f"{required} required".encode() in ask(port, "REPORT", from_exim, "User: nobody", version="1.2")
    assert daemon.call(f"/v1/check?user={to}", HAM)["required_score"] == float(required)
    with client_of(daemon) as client:
        client.send(HAM, [to.encode()])
    assert header.encode() in daemon.sink.messages[-1][-1]


def test_mail_for_a_recipient_who_is_switched_off_gets_no_verdict_and_keeps_no_forged_one(daemon):
    with MilterClient(daemon.ports["milter"]) as milter:
        outcome = milter.send(FORGED + GTUBE, recipients=["off@example.org"])
        assert (added(outcome), len(changed(outcome)), outcome[-1][0]) == ({}, 3, b"c")
        shared = added(milter.send(GTUBE, recipients=["off@example.org", "a@example.org"]))
        assert shared["X-Spam-Status"].startswith("No, score=0.0 required=6.0 tests=OFF_FOR_SOME")


def test_spam_is_refused_unless_it_is_also_for_the_postmaster(daemon):
    with MilterClient(daemon.ports["milter"]) as milter:
        assert milter.send(GTUBE)[-1][1].startswith(b"550")
        assert added(milter.send(GTUBE, recipients=["a@example.org", "Postmaster"]))["X-Spam-Flag"] == "YES"


@needs_root
def test_an_unlisted_mail_server_is_told_to_refuse_nothing_since_its_recipients_are_ignored(daemon):
    with account(STRANGER), MilterClient(daemon.ports["milter"]) as milter, client_of(daemon) as smtp:
        assert added(milter.send(GTUBE, recipients=["postmaster@example.org"]))["X-Spam-Flag"] == "YES"
        smtp.send(GTUBE, [b"abuse@example.org"])
    assert b"X-Spam-Flag: YES" in daemon.sink.messages[-1].data


def test_status_gives_the_sites_required_score(daemon):
    assert daemon.call("/v1/status")["thresholds"]["spam"] == 6
