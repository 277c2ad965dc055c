import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.daemon_process import SPAMD, Daemon, accepts, is_running, wait_until
from tests.peers.spamc_client import ask, connect, read_to_end, request
from tests.sample_mail import GTUBE, ham, spam, train


@pytest.fixture(scope="module")
def shared(shared_home):
    """For tests that leave it running."""
    with Daemon(shared_home) as daemon:
        yield daemon


def serve(daemon, *prefix):
    return subprocess.run(
        [*prefix, *SPAMD, "serve", "--config", daemon.config], capture_output=True, text=True, timeout=60
    )


def test_the_store_is_private_and_survives_a_restart(daemon):
    train(daemon)
    digest, token = daemon.call("/v1/status")["digest"], daemon.token
    assert daemon.socket.stat().st_mode & 0o777 == 0o660
    assert (daemon.stop(), daemon.socket.exists()) == (0, False)
    modes = {path.name: path.stat().st_mode & 0o777 for path in (daemon.state, *daemon.state.iterdir())}
    files = ("token", "journal.db", "journal.counts", "verdicts.db", "traffic.json")
    assert modes == {"state": 0o700} | dict.fromkeys(files, 0o600)
    daemon.start()
    assert (daemon.call("/v1/status")["digest"], daemon.token) == (digest, token)


def test_feedback_changes_the_very_next_verdict_on_every_worker(start_daemon):
    daemon = start_daemon(workers=3)
    workers, receipt = daemon.children("worker"), daemon.call("/v1/learn/spam", ham(1))
    assert receipt["after"] > receipt["before"]
    for serving in workers:
        others = [pid for pid in workers if pid != serving]
        for pid in others:
            os.kill(pid, signal.SIGSTOP)
        answer = daemon.call("/v1/check", ham(1))
        for pid in others:
            os.kill(pid, signal.SIGCONT)
        assert (answer["verdict"], answer["log_odds"]) == ("spam", receipt["after"])


def test_a_second_daemon_on_the_same_state_or_port_is_refused(shared, home):
    refused = serve(Daemon(home / "second", state_dir=str(shared.state)))
    assert (refused.returncode, "already running" in refused.stderr) == (os.EX_TEMPFAIL, True)
    refused = serve(Daemon(home / "third", listen=shared.settings["listen"]))
    assert (refused.returncode, "listen.spamc" in refused.stderr) == (os.EX_CONFIG, True)
    assert b"Spam: True" in ask(shared.socket, "CHECK", GTUBE)


def test_a_read_only_state_directory_or_damaged_journal_stops_start_up_with_the_cause(daemon):
    daemon.stop()
    daemon.state.chmod(0o500)
    refused = serve(daemon, *(["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []))
    assert (refused.returncode, "is read-only" in refused.stderr) == (os.EX_CONFIG, True)
    daemon.state.chmod(0o700)
    (daemon.state / "journal.db").write_bytes(b"rubbish" * 1000)
    refused = serve(daemon)
    assert (refused.returncode, "is damaged" in refused.stderr) == (os.EX_IOERR, True)


def test_sigterm_finishes_mail_and_feedback_in_flight(daemon):
    requests = [request("CHECK", GTUBE), request("TELL", spam(1), "Message-class: spam", "Set: local")]
    with connect(daemon.ports["spamc"]) as scan, connect(daemon.socket) as tell, connect(daemon.socket) as idle:
        for link, data in zip((scan, tell), requests, strict=True):
            link.sendall(data[:-20])
        ask(daemon.socket, "PING", b"")
        os.killpg(daemon.process.pid, signal.SIGTERM)
        assert read_to_end(idle).startswith(b"SPAMD/1.0 75 ")
        for link, data in zip((scan, tell), requests, strict=True):
            link.sendall(data[-20:])
        assert (b"Spam: True" in read_to_end(scan), b"DidSet: local" in read_to_end(tell)) == (True, True)
    assert daemon.process.wait(60) == 0


def test_a_killed_supervisor_leaves_no_orphan(daemon):
    children = daemon.children()
    daemon.process.kill()
    daemon.process.wait()
    wait_until(lambda: not any(map(is_running, children)))
    assert not any(map(accepts, daemon.ports.values()))
    assert b"Spam: True" in ask(daemon.start().socket, "CHECK", GTUBE)


def test_reload_reaches_the_workers(daemon):
    daemon.configure(policy={"deny": ["example.org"]}, workers=2)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.call("/v1/check", ham(1))["rule"] == "DENIED")
    wait_until(lambda: "reloaded needs_restart=workers" in daemon.log.read_text())


def test_500_reports_at_once_are_each_applied_while_scans_go_on(start_daemon):
    daemon = start_daemon(workers=2)
    links = [connect(daemon.socket) for _ in range(500)]
    for n, link in enumerate(links):
        link.sendall(request("TELL", spam(n), "Message-class: spam", "Set: local", "User: sales"))
    assert b"Spam: True" in ask(daemon.ports["spamc"], "CHECK", GTUBE)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(read_to_end, links)) == {b"SPAMD/1.1 0 EX_OK\r\nDidSet: local\r\n\r\n"}
    for link in links:
        link.close()
    assert daemon.call("/v1/status")["lessons"] == {"ham": 0, "spam": 500}


def test_the_log_has_a_line_for_each_message_and_lesson_and_no_mail_text(shared):
    shared.call("/v1/check", GTUBE)
    shared.call("/v1/learn/ham?user=a%20b=c", GTUBE)
    scan, lesson = shared.log.read_text().splitlines()[-2:]
    assert scan.startswith("scan interface=http queue_id=- verdict=spam score=1000.0 rule=GTUBE action=deliver bytes=")
    assert lesson.startswith("lesson label=ham outcome=learned identity=")
    assert ' user="a b=c" source=http ' in lesson
    assert "Filter test" not in shared.log.read_text()


def test_files_that_were_copied_in_become_private_and_strays_do_no_harm(daemon):
    daemon.stop()
    files = [daemon.state / "token", daemon.state / "journal.db"]
    for file in files:
        file.chmod(0o644)
    (daemon.state / "journal.old").symlink_to("moved-away")
    daemon.start()
    assert daemon.call("/v1/learn/spam", spam(1))["outcome"] == "learned"
    assert daemon.call("/v1/status")["store_bytes"] > 0
    assert {file.stat().st_mode & 0o777 for file in [*files, daemon.state / "journal.db-wal"]} == {0o600}
