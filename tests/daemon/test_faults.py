import http.client
import os
import random
import re
import resource
import signal
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count, takewhile

import pytest

from spamd.mail.identity import identify
from tests.daemon_process import SPAMD, Daemon, wait_until
from tests.peers.spamc_client import ask, connect, read_to_end, request
from tests.sample_mail import GTUBE, ham, spam, train

SPAM_REPLY = b"SPAMD/1.1 0 EX_OK\r\nSpam: True ; 1000.0 / 5.0\r\n\r\n"


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def test_every_acknowledged_lesson_is_there_once_after_kill_9(daemon):
    acknowledged, numbers, dice = [], count(), random.Random(1)

    def teach(_):
        with suppress(OSError, http.client.HTTPException):
            while daemon.request("POST", "/v1/learn/spam", raw := spam(next(numbers)))[0] == 200:
                acknowledged.append(identify(raw).message.hex())

    for _ in range(3):
        goal = len(acknowledged) + dice.randrange(20, 80)
        with ThreadPoolExecutor(4) as pool:
            teachers = pool.map(teach, range(4))
            wait_until(lambda goal=goal: len(acknowledged) >= goal)
            daemon.kill()
        list(teachers)
        stored = [entry["identity"] for entry in daemon.start().call("/v1/history?limit=100000")["entries"]]
        assert set(acknowledged) <= set(stored)
        assert len(stored) == len(set(stored))


def test_dead_processes_are_replaced_and_scans_do_not_need_the_learner(daemon):
    train(daemon)
    digest, verdict = daemon.call("/v1/status")["digest"], daemon.call("/v1/check", spam(1))
    [learner], [worker] = daemon.children("learner"), daemon.children("worker")
    os.kill(learner, signal.SIGSTOP)
    assert daemon.call("/v1/check", spam(1)) == verdict
    with connect(daemon.socket) as link:
        link.sendall(request("TELL", spam(1), "Message-class: spam", "Set: local"))
        ask(daemon.socket, "CHECK", GTUBE)
        ask(daemon.socket, "CHECK", GTUBE)
        os.kill(learner, signal.SIGKILL)
        assert read_to_end(link).startswith(b"SPAMD/1.0 75 ")
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: set(daemon.children()).isdisjoint([learner, worker]))
    assert (daemon.call("/v1/status")["digest"], daemon.call("/v1/check", spam(1))) == (digest, verdict)
    assert daemon.call("/v1/learn/spam", spam(1))["outcome"] == "learned"
    assert [daemon.metric(f'spamd_worker_restarts_total{{role="{role}"}}') for role in ("worker", "learner")] == [1, 1]


def test_a_hung_worker_is_replaced(home):
    hurried = "import spamd.cli, spamd.daemon.supervisor as s; s._HUNG_SECONDS['worker'] = 2; spamd.cli.main()"
    daemon = Daemon(home / "hung").start([sys.executable, "-c", hurried])
    try:
        [worker] = daemon.children("worker")
        os.kill(worker, signal.SIGSTOP)
        assert ask(daemon.socket, "CHECK", GTUBE) == SPAM_REPLY
        assert f"hung role=worker pid={worker}" in daemon.log.read_text()
    finally:
        daemon.stop()


def test_a_full_disk_defers_feedback_and_loses_nothing(daemon):
    train(daemon)
    digest, [learner] = daemon.call("/v1/status")["digest"], daemon.children("learner")
    unlimited = resource.prlimit(learner, resource.RLIMIT_FSIZE)
    resource.prlimit(learner, resource.RLIMIT_FSIZE, (1, unlimited[1]))
    status, body = daemon.request("POST", "/v1/learn/spam", ham(1))
    assert (status, b"free space" in body) == (503, True)
    assert daemon.request("POST", "/v1/undo?last=5", b"")[0] == 503
    assert (daemon.call("/v1/status")["digest"], daemon.call("/v1/check", ham(1))["verdict"]) == (digest, "ham")
    assert daemon.metric('spamd_errors_total{cause="store"}') >= 2
    resource.prlimit(learner, resource.RLIMIT_FSIZE, unlimited)
    assert daemon.call("/v1/learn/spam", ham(1))["outcome"] == "learned"


@pytest.fixture
def small_disk(home):
    (disk := home / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m,nr_inodes=100", "none", disk]).returncode:
        pytest.skip("only root can mount a disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("lacking", ["blocks", "inodes"])
@pytest.mark.parametrize(("ending", "journal"), [("stop", "journal"), ("kill", "journal"), ("stop", "cluster")])
def test_it_starts_and_scans_on_a_full_disk_and_learns_later(request, home, small_disk, lacking, ending, journal):
    settings = {"state_dir": str(small_disk / "state"), "socket": str(home / "spamd.sock")}
    settings["store"] = request.getfixturevalue("postgres").new_database() if journal == "cluster" else None
    with Daemon(home / "node", **settings) as daemon:
        wait_until(lambda: daemon.request("GET", "/healthz")[0] == 200)
        train(daemon)
        digest = daemon.call("/v1/status")["digest"]
        getattr(daemon, ending)()
        (daemon.state / f"{journal}.db-shm").unlink(missing_ok=True)  # SQLite frees its blocks, for anyone to take.
        with suppress(OSError):
            for n in count():
                (small_disk / f"filler{n}").write_bytes(bytes(1 << 20) if lacking == "blocks" else b"")
        daemon.start()
        assert (daemon.call("/v1/status")["digest"], daemon.call("/v1/check", spam(1))["verdict"]) == (digest, "spam")
        status, body = daemon.request("POST", "/v1/learn/spam", ham(1))
        assert (status, b"free space" in body) == (503, True)
        assert daemon.cli("backup", home / "elsewhere.backup").returncode == 0
        for filler in small_disk.glob("filler*"):
            filler.unlink()
        assert daemon.call("/v1/learn/spam", ham(1))["outcome"] == "learned"
        daemon.kill()
        assert daemon.start().call("/v1/verify") == {"lessons": 61}


def test_clients_that_vanish_or_stall_hold_nothing(start_daemon):
    daemon = start_daemon(limits={"idle_seconds": 1})
    [worker], spamc_start = daemon.children("worker"), request("PROCESS", GTUBE)[:-5]
    http_start = (
        f"POST /v1/check HTTP/1.0\r\nAuthorization: Bearer {daemon.token}\r\nContent-Length: 9\r\n\r\n".encode()
    )
    assert ask(daemon.socket, "CHECK", GTUBE) == SPAM_REPLY
    baseline = descriptors(worker)
    for port, data in [(daemon.ports["spamc"], spamc_start), (daemon.ports["http"], http_start)] * 20:
        with connect(port) as link:
            link.sendall(data)
            link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with connect(daemon.socket) as stalled, connect(daemon.ports["http"]) as web, connect(daemon.socket) as deaf:
        stalled.sendall(spamc_start)
        web.sendall(http_start)
        deaf.sendall(request("PROCESS", GTUBE + b"x" * 3_000_000))
        assert (read_to_end(stalled)[:13], read_to_end(web)[:12]) == (b"SPAMD/1.0 75 ", b"HTTP/1.1 503")
        wait_until(lambda: descriptors(worker) <= baseline)


@pytest.mark.parametrize("channel", ["pipe", "socket"])
def test_a_log_that_nobody_reads_stops_nothing(home, channel):
    reading, writing = os.pipe() if channel == "pipe" else (end.detach() for end in socket.socketpair())
    daemon, scans = Daemon(home / "deaf"), 6000
    daemon.process = subprocess.Popen([*SPAMD, "serve", "--config", daemon.config], stderr=writing)
    os.close(writing)
    with open(reading, "rb") as log, ExitStack() as stack:
        stack.callback(daemon.stop)
        assert any(line.startswith(b"started ") for line in log)
        note = b"Subject: a\n\nb"
        for _ in range(scans // 500):
            daemon.call("/v1/bulk/check?sizes=" + ",".join([str(len(note))] * 500), note * 500)
        assert daemon.call("/v1/learn/spam", spam(1))["outcome"] == "learned"
        dropped, kept = daemon.metric("spamd_log_lines_dropped_total"), 0
        for line in takewhile(lambda line: line != b"log_dropped lines=%d\n" % dropped, log):
            kept += bool(re.fullmatch(rb"scan interface=http .* ms=[\d.]+\n", line))
        assert (dropped > 0, kept + dropped) == (True, scans)


def test_a_worker_that_runs_out_of_descriptors_recovers(daemon):
    [worker] = daemon.children("worker")
    baseline = descriptors(worker)
    resource.prlimit(worker, resource.RLIMIT_NOFILE, (baseline + 10,) * 2)
    links = [connect(daemon.ports["spamc"]) for _ in range(60)]
    for link in links:
        link.sendall(b"C")
    wait_until(lambda: descriptors(worker) >= baseline + 9)
    links[0].sendall(request("CHECK", GTUBE)[1:])
    assert read_to_end(links[0]) == SPAM_REPLY
    for link in links:
        link.close()
    wait_until(lambda: descriptors(worker) <= baseline)
    assert (ask(daemon.ports["spamc"], "CHECK", GTUBE), daemon.children("worker")) == (SPAM_REPLY, [worker])
