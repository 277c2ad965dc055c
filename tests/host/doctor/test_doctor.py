"""`spamd doctor` finds each fault, and gives a remedy."""

import json
import os
import socket
import subprocess

import pytest
from aiosmtpd.controller import Controller

from spamd.filter.doctor_probe import probe_text
from tests.daemon_process import Daemon, free_port
from tests.peers import require
from tests.sample_mail import ham, spam, train


def nowhere(daemon):
    return [f"--{server}-directory={daemon.home}" for server in ("postfix", "exim", "dovecot")]


def examine(daemon):
    """Return each check's findings that are not ok."""
    result = daemon.cli("doctor", "--json", *nowhere(daemon))
    report = json.loads(result.stdout)
    faults = [finding for finding in report["findings"] if finding["level"] != "ok"]
    assert all(finding["remedy"] for finding in faults)
    assert result.returncode == (69 if any(finding["level"] == "fail" for finding in faults) else 0)
    return faults


def failed(faults):
    return [finding["check"] for finding in faults if finding["level"] == "fail"]


def said(faults, check):
    return " ".join(f"{finding['text']} {finding['remedy']}" for finding in faults if finding["check"] == check)


class NextHop:
    recipients = 0

    async def handle_RCPT(self, *_):
        self.recipients += 1
        return "250 Ok"


def test_it_tries_every_listener_without_delivering_or_teaching(start_daemon):
    next_hop = Controller(NextHop(), hostname="127.0.0.1", port=free_port())
    daemon = start_daemon(
        "milter",
        "smtp",
        "lmtp",
        relay=f"smtp://127.0.0.1:{next_hop.port}",
        policy={"reject_score": 50, "authserv_ids": ["mx"]},
    )
    train(daemon)
    daemon.call("/v1/check", ham(1))
    digest = daemon.call("/v1/status")["digest"]
    next_hop.start()
    try:
        result = daemon.cli("doctor", *nowhere(daemon))
    finally:
        next_hop.stop()
    assert result.returncode == 0 and all(line.startswith(b"ok") for line in result.stdout.splitlines()), result.stdout
    for interface in "socket", "spamc", "milter", "http", "smtp", "lmtp":
        assert daemon.metric(f'spamd_messages_total{{interface="{interface}",verdict="spam"}}') == 0
    assert (
        daemon.metric('spamd_actions_total{action="reject"}') == 0
        and b"doctor" not in daemon.cli("find", "doctor").stdout
    )
    daemon.call("/v1/check", b"Subject: spamd doctor\r\n\r\n" + probe_text("a guess").encode())
    assert daemon.metric('spamd_messages_total{interface="http",verdict="spam"}') == 1
    assert next_hop.handler.recipients == 0 and daemon.call("/v1/status")["digest"] == digest

    assert failed(examine(daemon)) == ["listen.smtp", "listen.lmtp", "relay"]


def test_it_says_what_training_is_missing(daemon):
    faults = examine(daemon)
    assert failed(faults) == [] and "learn ham" in said(faults, "model") and "dovecot" in said(faults, "feedback")

    train(daemon, 20)
    batch = [spam(n) for n in range(100)]
    daemon.call(f"/v1/bulk/learn/spam?sizes={','.join(str(len(raw)) for raw in batch)}", b"".join(batch))
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(daemon.socket))
        link.sendall(b"TELL SPAMC/1.5\r\nUser: front-desk\r\nMessage-class: ham\r\nSet: local\r\n\r\n" + ham(1))
        link.shutdown(socket.SHUT_WR)
        assert b"DidSet" in link.recv(100)
    faults = examine(daemon)
    assert "more ham" in said(faults, "model") and "users.domains" in said(faults, "users")
    assert not said(faults, "feedback")


def test_its_remedies_for_permissions_work(daemon):
    (daemon.state / "token").chmod(0o644)
    daemon.state.chmod(0o777)
    daemon.socket.chmod(0o666)
    remedies = [finding["remedy"] for finding in examine(daemon) if finding["check"] == "permissions"]
    assert len(remedies) == 3
    subprocess.run(" && ".join(remedies), shell=True, check=True)
    assert not said(examine(daemon), "permissions")


def test_a_listener_that_the_daemon_has_not_opened_fails(daemon):
    daemon.configure(listen=daemon.settings["listen"] | {"milter": f"127.0.0.1:{free_port()}"})
    assert failed(examine(daemon)) == ["listen.milter"]


def test_with_the_daemon_down_it_finds_what_keeps_it_from_starting(daemon):
    train(daemon)
    daemon.stop()
    assert failed(examine(daemon)) == ["daemon"]

    with (daemon.state / "journal.db").open("r+b") as journal:
        journal.seek(8192)
        journal.write(b"\xff" * 8192)
    with socket.create_server(("127.0.0.1", daemon.ports["spamc"])):
        faults = examine(daemon)
    assert failed(faults) == ["daemon", "listen.spamc", "store"] and "restore" in said(faults, "store")


def test_a_daemon_from_before_the_upgrade_fails(daemon):
    os.utime(daemon.socket, (0, 0))
    faults = examine(daemon)
    assert failed(faults) == ["daemon"] and "systemctl restart" in said(faults, "daemon")


def test_a_bad_setting_is_named(home):
    faults = examine(Daemon(home, polcy={}))
    assert failed(faults) == ["config"] and "polcy" in said(faults, "config")


def test_reports_that_have_waited_long_fail(home):
    queue = home / f"state-spool/{os.geteuid()}"
    queue.mkdir(0o700, parents=True)
    (queue / "1.1.report").touch()
    os.utime(queue / "1.1.report", (0, 0))
    assert "spool" in failed(examine(Daemon(home)))


@pytest.mark.parametrize(
    ("listener", "postfix_limit", "levels"),
    [("smtp", 900_000, []), ("smtp", 1_000_000, ["fail"]), ("lmtp", 0, ["fail"]), ("milter", 2_000_000, ["warn"])],
)
def test_the_size_limit_is_compared_with_postfixs(home, listener, postfix_limit, levels):
    require("postconf")
    for name, text in ("main.cf", f"message_size_limit = {postfix_limit}\n"), ("master.cf", ""):
        (home / name).write_text(text)
        os.utime(home / name, (0, 0))  # postconf waits for new files to settle.
    faults = examine(Daemon(home, [listener], max_message_bytes=1_000_000, relay=f"smtp://127.0.0.1:{free_port()}"))
    assert [finding["level"] for finding in faults if finding["check"] == "size"] == levels
    assert "spamd setup postfix" in said(faults, "postfix")


@pytest.mark.parametrize(
    ("other", "usual", "is_named"),
    [
        ("{{ inet:127.0.0.1:{closed}, default_action=tempfail }}", "accept", True),
        ("{{ inet:127.0.0.1:{closed}, default_action=accept }}", "tempfail", False),
        ("unix:{home}/gone.sock", "tempfail", True),
        ("unix:{home}/gone.sock", "accept", False),
        ("inet:127.0.0.1:{open}", "tempfail", False),
    ],
)
def test_a_milter_whose_absence_stops_mail_is_named(home, other, usual, is_named):
    require("postconf")
    daemon = Daemon(home, ["milter"])
    with socket.create_server(("127.0.0.1", 0)) as running:
        other = other.format(closed=free_port(), open=running.getsockname()[1], home=home)
        main = f"milter_default_action = {usual}\nsmtpd_milters = {other}, inet:127.0.0.1:{daemon.ports['milter']}\n"
        for name, text in ("main.cf", main), ("master.cf", ""):
            (home / name).write_text(text)
            os.utime(home / name, (0, 0))  # postconf waits for new files to settle.
        assert (f"Nothing listens for the milter {other}," in said(examine(daemon), "postfix")) == is_named
