import json
import os
import signal
import subprocess
import sys

import pytest

from spamd import __version__
from tests.cli.commands import as_json, spamd
from tests.daemon_process import SPAMD, Daemon
from tests.sample_mail import GTUBE, ham, mbox, spam

OVERSIZE = spam(0) + b"padding\n" * 3000


def test_check_exits_1_only_for_spam(ready):
    wanted, unwanted = ready.cli("check", input=ham(1)), ready.cli("check", input=GTUBE)
    assert (wanted.returncode, wanted.stdout.split()[0]) == (0, b"ham")
    assert (unwanted.returncode, unwanted.stdout) == (1, b"spam score=1000.0 rule=GTUBE\n")


def test_many_messages_are_answered_in_order_and_oversize_ones_pass_unscanned(ready, home):
    messages = [spam(n) if n % 3 else ham(n) for n in range(300)]
    messages[100] = OVERSIZE
    (home / "mbox").write_bytes(mbox(messages))
    run = ready.cli("check", home / "mbox", "--json")
    rows = [json.loads(line) for line in run.stdout.splitlines()]
    assert run.returncode == 1
    assert [row["path"] for row in rows] == [f"{home}/mbox:{n}" for n in range(1, 301)]
    assert [row["verdict"] for row in rows] == [
        "unsure" if n == 100 else "spam" if n % 3 else "ham" for n in range(300)
    ]
    assert rows[100]["rule"] == "UNSCANNED"


def test_one_oversize_message_is_not_spam(ready):
    assert as_json(ready, "check", input=OVERSIZE)["rule"] == "UNSCANNED"


def test_an_unreadable_message_fails_the_check_but_the_rest_are_scanned(ready, home):
    (home / "1\x1b[2J").touch()
    (home / "2").write_bytes(GTUBE)
    run = ready.cli("check", home)
    assert run.returncode == os.EX_DATAERR
    assert b"2: spam" in run.stdout
    assert b"1\\x1b[2J: empty" in run.stderr


def test_explain_shows_shares_that_add_up_and_clues_from_the_message(ready):
    explanation = as_json(ready, "explain", input=spam(2))
    assert sum(explanation["shares"].values()) == pytest.approx(explanation["score"])
    text = ready.cli("explain", input=spam(2)).stdout.decode()
    assert f"Verdict: spam score={explanation['score']}" in text
    assert explanation["clues"][0]["text"] in text


@pytest.mark.parametrize(
    "arguments",
    [[], ["chek"], ["check", "--bad"], ["learn", "eggs"], ["learn", "ham", "--user", ""], ["history", "--since", "x"]],
)
def test_usage_errors_exit_64(arguments):
    run = spamd(*arguments)
    assert (run.returncode, b"Usage: spamd" in run.stderr) == (os.EX_USAGE, True)


def test_version_and_help():
    assert spamd("--version").stdout == f"spamd {__version__}\n".encode()
    assert b"--dry-run" in spamd("learn", "--help").stdout


def test_a_stopped_daemon_exits_69_with_the_remedy(home):
    run = Daemon(home).cli("check", input=GTUBE)
    assert (run.returncode, b"spamd serve" in run.stderr) == (os.EX_UNAVAILABLE, True)


def test_bad_settings_stop_start_up_with_78(home):
    run = Daemon(home, wokers=2).cli("serve")
    assert (run.returncode, b"`workers`" in run.stderr) == (os.EX_CONFIG, True)


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_config_prints_values_but_no_password(home, form):
    run = Daemon(home, store="postgresql://spamd:hunter2@db/mail").cli("config", *form)
    assert b"postgresql://spamd:***@db/mail" in run.stdout
    assert b"hunter2" not in run.stdout + run.stderr


def test_a_broken_pipe_is_quiet(ready):
    unread, written = os.pipe()
    os.close(unread)
    run = subprocess.run(
        [*SPAMD, "check", "--config", ready.config], input=GTUBE, stdout=written, stderr=subprocess.PIPE
    )
    os.close(written)
    assert (run.returncode, run.stderr) == (141, b"")


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    ("ending", "code"),
    [(">&-", 0), ("<&-", 65), ("/no/such 2>&-", 65), ("/no/such 2>/dev/full", 65), (">/dev/full 2>&1", 74)],
)
def test_a_closed_or_full_stream_does_not_mean_spam(ready, ending, code, unbuffered):
    run = subprocess.run(
        ["sh", "-c", f'"$@" {ending}', "sh", *SPAMD, "check", "--config", ready.config],
        input=b"Subject: too large to be spam\n\n" + b"x" * 20_000,
        capture_output=True,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
    )
    assert (run.returncode, run.stdout) == (code, b"")


def test_ctrl_c_is_quiet(ready, home):
    os.mkfifo(home / "pipe")
    process = subprocess.Popen(
        [*SPAMD, "check", home / "pipe", "--config", ready.config],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open(home / "pipe", "wb"):  # Returns once the command is reading.
        process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == (b"", 130)


@pytest.mark.parametrize("command", [["check"], ["learn", "ham"]])
def test_what_hooks_run_imports_nothing_heavy(ready, command):
    line = [sys.executable, "-X", "importtime", "-m", "spamd", *command, "--config", ready.config]
    run = subprocess.run(line, input=ham(3), capture_output=True, check=True)
    imported = {row.rpartition("|")[2].strip() for row in run.stderr.decode().splitlines()}
    assert "spamd.protocols.client" in imported
    assert not imported & {"numpy", "rich", "asyncio", "ssl", "email", "sqlite3", "difflib"}
