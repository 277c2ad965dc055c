"""Dovecot's hook and `spamd spool`, run as other accounts."""

import json
import os
import pwd
import shutil
import subprocess
import time
from functools import partial

import pytest

from spamd.host.installation import Installation
from spamd.host.setup import dovecot
from spamd.host.spool import MOST_KIB, MOST_REPORTS
from spamd.settings.loading import load
from tests.daemon_process import wait_until
from tests.host.setup_output import Service, apply, as_account
from tests.peers import require
from tests.sample_mail import ham, spam

TRUSTED, ORDINARY = "nobody", "daemon"


class Site:
    def __init__(self, home):
        require("spamc", root=True)
        self.daemon = Service(home, max_message_bytes=100_000, feedback={"trusted_accounts": [TRUSTED]}).start()
        apply(self.daemon, "dovecot", home, "--version", "2.3", without="sievec|chmod 644")
        self._hooks = home / "spamd"

    def report(self, account, label, user, raw, *shell):
        """As teach.sieve does it."""
        folder = "Junk" if label == "spam" else "INBOX"
        run = partial(subprocess.run, input=raw, capture_output=True, env={}, **as_account(account))
        taught = run([*shell, self._hooks / "spamd-teach", label, user, folder])
        return run([*shell, self._hooks / "spamd-report", label, user, folder]) if taught.returncode else taught

    def queue(self, account):
        return self.daemon.spool / str(pwd.getpwnam(account).pw_uid)

    def keep(self, account, content, name="1.1.report"):
        """Leave a report waiting, so that later ones join the queue."""
        self.queue(account).mkdir(0o700, exist_ok=True)
        (self.queue(account) / name).write_bytes(content)
        for path in self.queue(account), self.queue(account) / name:
            shutil.chown(path, account)
        return self.queue(account) / name

    def flush(self):
        result = self.daemon.cli("spool", "--json")
        return result.returncode, json.loads(result.stdout)


@pytest.fixture(scope="module")
def running(shared_home):
    site = Site(shared_home)
    yield site
    site.daemon.stop()


@pytest.fixture
def site(running):
    yield running
    for queue in running.daemon.spool.iterdir():
        shutil.rmtree(queue)
    running.daemon.call("/v1/undo?last=1000", b"")


def test_reports_wait_in_private_for_as_long_as_spamd_is_down(site):
    site.daemon.stop()
    for label in "spam", "ham", "spam", "ham":
        assert site.report(TRUSTED, label, "sales", ham(1)).returncode == 0
    code, outcome = site.flush()
    assert (code, outcome["taught"], outcome["waiting"]) == (os.EX_TEMPFAIL, 0, 4)
    for folder in site.daemon.spool, site.queue(TRUSTED):
        assert subprocess.run(["ls", folder], capture_output=True, **as_account(ORDINARY)).returncode != 0

    site.daemon.start()
    assert site.flush() == (0, {"taught": 4, "dropped": 0, "waiting": 0, "problems": []})
    assert site.daemon.lessons() == [("sales", "ham")]


def test_a_report_that_spamd_takes_is_not_written_to_the_spool(site):
    assert site.report(TRUSTED, "spam", "sales", spam(1)).returncode == 0
    assert site.daemon.lessons() == [("sales", "spam")] and list(site.daemon.spool.iterdir()) == []


def test_a_kept_report_has_only_its_accounts_rights_and_waits_until_it_is_trusted(site):
    site.report(ORDINARY, "spam", "sales", ham(2))
    site.report(ORDINARY, "spam", ORDINARY, spam(2))
    code, outcome = site.flush()
    assert (code, outcome["waiting"]) == (os.EX_TEMPFAIL, 1) and "trusted_accounts" in outcome["problems"][0]
    assert site.daemon.lessons() == [(ORDINARY, "spam")]

    site.daemon.configure(feedback={"trusted_accounts": [TRUSTED, ORDINARY]})
    site.daemon.reload()
    wait_until(lambda: site.flush()[0] == 0)
    assert site.daemon.lessons() == [(ORDINARY, "spam"), ("sales", "spam")]
    site.daemon.configure(feedback={"trusted_accounts": [TRUSTED]})
    site.daemon.stop()
    site.daemon.start()


@pytest.mark.parametrize("squat", ["mkdir -m 777 $0; echo spam sales >$0/1.1.report", "touch $0", "ln -s /tmp $0"])
def test_an_account_that_takes_anothers_queue_costs_it_no_report(site, squat):
    site.daemon.stop()
    subprocess.run(["sh", "-ec", squat, site.queue(TRUSTED)], check=True, **as_account(ORDINARY))
    for label, user in ("spam", "office"), ("ham", "desk"), ("ham", "office"):
        assert site.report(TRUSTED, label, user, spam(3)).returncode == 0
    outcome = site.flush()[1]
    assert outcome["waiting"] == 3 and "Removed" in outcome["problems"][0]
    assert site.queue(TRUSTED).owner() == TRUSTED

    site.daemon.start()
    site.report(TRUSTED, "spam", "desk", spam(3))  # It must not overtake.
    assert site.flush() == (0, {"taught": 4, "dropped": 0, "waiting": 0, "problems": []})
    assert site.daemon.lessons() == [("office", "ham"), ("desk", "spam")]


def test_what_an_account_writes_past_its_limit_or_beside_its_queue_is_removed(site, home):
    (home / "precious").touch()
    first = site.keep(ORDINARY, b"spam sales\n" + ham(3))
    litter = f"""
        cd $0; fallocate -l {MOST_KIB}K 2.1.report; echo x >.hidden; ln -s {home} link; mkdir -p a/b/c; chmod 0 a
        echo x >../file; echo x >../.file; mkdir ../other; mkdir -m 700 $0.spare
        cd $0.spare; seq -f 3.%g.report {MOST_REPORTS} | xargs touch
    """
    subprocess.run(["sh", "-ec", litter, first.parent], check=True, **as_account(ORDINARY))
    outcome = site.flush()[1]
    assert outcome["dropped"] == 4 + MOST_REPORTS and outcome["waiting"] == 1  # The empty reports are dropped too.
    assert [path.name for path in site.daemon.spool.rglob("*") if not path.is_dir()] == [first.name]
    assert (home / "precious").exists()


def test_damaged_and_long_refused_reports_are_dropped_and_the_rest_taught(site, home):
    (home / "secret").write_bytes(f"spam {ORDINARY}\n".encode() + ham(4))
    site.keep(ORDINARY, b"")
    site.keep(ORDINARY, b"spam a\rSet: remote\n" + ham(4), "2.1.report")
    os.utime(site.keep(ORDINARY, b"spam sales\n" + ham(4), "3.1.report"), (0, time.time() - 15 * 86400))
    os.utime(site.keep(ORDINARY, b"spam sales\n", "killed.draft"), (0, 0))
    (site.queue(ORDINARY) / "4.1.report").symlink_to(home / "secret")
    os.mkfifo(site.queue(ORDINARY) / "5.1.report")
    site.report(ORDINARY, "ham", ORDINARY, ham(5))
    outcome = site.flush()[1]
    assert (outcome["taught"], outcome["dropped"]) == (1, 5)
    assert site.daemon.lessons() == [(ORDINARY, "ham")] and list(site.queue(ORDINARY).iterdir()) == []


def test_a_refused_report_outlasts_a_jump_of_the_clock(site):
    os.utime(site.keep(ORDINARY, b"spam sales\n" + ham(4)), (0, time.time() - 400 * 86400))
    assert site.flush()[1]["waiting"] == 1


def test_the_hooks_run_on_busybox(site, tmp_path, monkeypatch):
    (shell := site.daemon.home / "sh").symlink_to(require("busybox"))  # Debian's prefers its own programs to PATH's.
    monkeypatch.setattr(dovecot, "_SHELL", str(shell))
    host = Installation(load(str(site.daemon.config)), None, "spamd", "root")
    [hook] = [x for x in dovecot.files(host, dovecot.DovecotConfig(str(tmp_path), ""), "2.3") if "-verdict" in x.path]
    (script := tmp_path / "spamd-verdict").write_text(hook.content)
    script.chmod(0o755)
    assert subprocess.run([script], input=ham(1), capture_output=True, env={"USER": "sales"}).stdout == b"keep"

    assert site.report(TRUSTED, "spam", "office", ham(2), shell).returncode == 0
    site.keep(TRUSTED, b"ham sales\n" + ham(1))
    for label in "ham", "spam":
        assert site.report(TRUSTED, label, "sales", ham(1), shell).returncode == 0
    times = [int(report.name.partition(".")[0]) / 1e9 for report in sorted(site.queue(TRUSTED).iterdir())]
    assert times[1:] == [pytest.approx(time.time(), abs=600)] * 2
    assert site.flush()[1]["taught"] == 3
    assert sorted(site.daemon.lessons()) == [("office", "spam"), ("sales", "spam")]


def test_order_holds_when_the_clock_goes_back(site):
    site.keep(TRUSTED, b"spam sales\n" + ham(6), "9000000000000000000.1.report")
    site.report(TRUSTED, "ham", "sales", ham(6))
    assert site.flush()[1]["taught"] == 2
    assert site.daemon.lessons() == [("sales", "ham")]


@pytest.mark.parametrize("user", ["", "sales\r\nSet: remote", "sales\nspam office"])
def test_a_name_with_control_characters_is_refused(site, user):
    result = site.report(TRUSTED, "spam", user, spam(7))
    assert result.returncode != 0 and b"name" in result.stderr
    assert site.daemon.lessons() == [] and not site.queue(TRUSTED).exists()


def test_oversize_mail_is_neither_taught_nor_kept(site):
    result = site.report(TRUSTED, "spam", "sales", spam(8) + b"padding\n" * 20_000)
    assert result.returncode == 0 and b"100000 bytes" in result.stderr
    assert site.daemon.lessons() == [] and list(site.queue(TRUSTED).iterdir()) == []


@pytest.mark.parametrize("limit", ["reports", "bytes"])
def test_a_full_queue_refuses_more_and_says_so(site, limit):
    first = site.keep(TRUSTED, b"spam sales\n")
    if limit == "bytes":
        with first.open("ab") as file:
            os.posix_fallocate(file.fileno(), 0, MOST_KIB * 1024)
    for number in range(1, MOST_REPORTS if limit == "reports" else 0):
        first.with_name(f"2.{number}.report").hardlink_to(first)
    before = set(first.parent.iterdir())
    result = site.report(TRUSTED, "spam", "sales", spam(9))
    assert result.returncode != 0 and b"is full" in result.stderr
    assert set(first.parent.iterdir()) == before
