"""The units from `spamd setup systemd`, and the daemon's side of them."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.daemon_process import SPAMD, Daemon, wait_until
from tests.host.setup_output import printed, steps
from tests.peers import require
from tests.sample_mail import ham, spam


def write_units(daemon, folder):
    units = {}
    for step in steps(daemon, "systemd", "--directory", folder):
        for file in step["files"]:
            if file["path"].endswith((".service", ".timer", ".socket")):
                Path(file["path"]).write_text(file["content"])
                units[Path(file["path"]).name] = file["content"]
    return units


def analyze(*arguments):
    program = require("systemd-analyze", root=not Path("/run/systemd").exists())  # It would create that folder.
    result = subprocess.run([program, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def values(unit, key):
    return re.findall(rf"^{key}=(.*)", unit, re.M)


def calls_in(group):
    names = [line.strip() for line in analyze("syscall-filter", group).splitlines()[1:] if "#" not in line]
    return {call for name in names for call in (calls_in(name) if name.startswith("@") else [name])}


@pytest.mark.parametrize(("port", "capability"), [(7830, ""), (783, "CAP_NET_BIND_SERVICE")])
def test_the_units_verify_and_have_a_low_exposure(home, port, capability):
    daemon = Daemon(home)
    daemon.config.write_text(f"listen:\n  spamc: 127.0.0.1:{port}\n")
    units = write_units(daemon, home)
    analyze("verify", "--recursive-errors=no", *(home / name for name in units))
    for name in "spamd-bayes.service", "spamd-bayes-spool.service":
        analyze("security", "--offline=true", "--threshold=20", home / name)
    analyze("security", "--offline=true", "--threshold=30", home / "spamd-bayes-sweep.service")
    unit = units["spamd-bayes.service"]
    assert values(unit, "AmbientCapabilities") == values(unit, "CapabilityBoundingSet") == [capability]
    assert values(unit, "StateDirectory") == values(unit, "RuntimeDirectory") == ["spamd"]


def test_a_socket_under_var_run_gets_its_folder_again_after_a_reboot(home):
    units = write_units(Daemon(home, socket="/var/run/spamd-mail/spamd.sock"), home)
    assert values(units["spamd-bayes.service"], "RuntimeDirectory") == ["spamd-mail"]


def test_a_sweep_that_was_switched_off_stays_off(home):
    daemon, folder = Daemon(home), home / "etc/systemd/system"
    folder.mkdir(parents=True)
    offline = [require("systemctl"), f"--root={home}"]

    def apply():
        script = printed(daemon, "systemd", "--directory", folder)
        write_units(daemon, folder)
        enabled, restarted = re.findall(r"^systemctl (?:enable|restart) (.*)", script, re.M)
        assert enabled == restarted
        subprocess.run([*offline, "enable", *enabled.split()], check=True)
        return enabled.split()

    timers = [f"spamd-bayes-{job}.timer" for job in ("spool", "sweep", "watch", "backup", "monthly")]
    everything = ["spamd-bayes", "spamd-bayes-release.socket", *timers]
    assert apply() == apply() == everything
    subprocess.run([*offline, "disable", "spamd-bayes-sweep.timer"], check=True)
    assert apply() == apply() == [name for name in everything if "sweep" not in name]
    (folder / "spamd-bayes-sweep.timer").unlink()  # As on a site that 0.1.0 set up.
    assert apply() == everything
    subprocess.run([*offline, "enable", "spamd-bayes-summary.timer"], check=True)
    assert apply() == [*everything, "spamd-bayes-summary.timer"]


@pytest.mark.parametrize("path", ["/run/dovecot/s.sock", "/var/run/postfix/spamd/s.sock", "/run/s.sock", "/run/lock/s"])
def test_a_socket_in_another_programs_run_folder_is_refused(home, path):
    for settings in {"socket": path}, {"listen": {"milter": path}}:
        result = Daemon(home, **settings).cli("setup", "systemd", "--directory", home)
        assert (result.returncode, result.stdout) == (78, b"") and b"Put sockets in /run/spamd" in result.stderr


def test_the_sandbox_allows_all_that_the_daemon_does(home):
    daemon, trace = Daemon(home, ["milter"], socket=str(home / "spamd.sock")), home / "trace"
    unit = write_units(daemon, home)["spamd-bayes.service"]
    assert shlex.split(values(unit, "ExecStart")[0])[-3:] == ["serve", "--config", str(daemon.config)]
    daemon.start([require("strace"), "-f", "-qq", "-o", trace, *SPAMD])
    try:
        assert daemon.cli("learn", "spam", input=spam(1) + b"padding\n" * 100_000).returncode == 0
        assert daemon.cli("doctor", "--postfix-directory", home).returncode == 0
        assert daemon.request("GET", "/v1/backup")[0] == daemon.request("GET", "/metrics")[0] == 200
    finally:
        os.kill(daemon.children()[0], signal.SIGTERM)
        daemon.process.wait(60)

    text = trace.read_text(errors="replace")
    allowed, denied = values(unit, "SystemCallFilter")
    # Only a daemon that runs as root gives files away.
    used = set(re.findall(r"^\d+ +(\w+)\(", text, re.M)) - {"fchown"}
    assert "prctl" in used and used - (calls_in(allowed) - calls_in(denied[1:])) == set()
    # The C library asks AF_NETLINK how to sort addresses, and does without.
    families = set(re.findall(r" socket(?:pair)?\((\w+)", text)) - {"AF_NETLINK"}
    assert families <= set(values(unit, "RestrictAddressFamilies")[0].split())
    # Python 3.14's ctypes asks once for such a page as it loads, and does without.
    assert len(re.findall(r"PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC", text)) <= (sys.version_info >= (3, 14))
    written = re.findall(r'open(?:at)?\([^"]*"(/[^"]*)", O_(?:WRONLY|RDWR)', text)
    writable = (*values(unit, "ReadWritePaths"), "/dev/null", "/tmp/", "/var/tmp/")
    assert written and [path for path in written if not path.startswith(writable) and "__pycache__" not in path] == []


def test_the_daemon_says_when_it_is_ready_alive_and_stopping(home):
    daemon = Daemon(home)
    environment = os.environ | {"NOTIFY_SOCKET": str(home / "notify"), "WATCHDOG_USEC": "4000000"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, ThreadPoolExecutor(1) as thread:
        manager.bind(str(home / "notify"))
        manager.settimeout(30)

        def hear(line):
            while line not in manager.recv(4096).split(b"\n"):
                pass

        ready = thread.submit(hear, b"READY=1")
        daemon.start(env=environment)
        try:
            ready.result()
            assert daemon.request("GET", "/healthz")[0] == 200
            hear(b"WATCHDOG=1")
            hear(b"WATCHDOG=1")
            stopping = thread.submit(hear, b"STOPPING=1")
        finally:
            assert daemon.stop() == 0
        stopping.result()


def test_a_reload_applies_a_good_file_and_keeps_the_old_settings_after_a_bad_one(daemon):
    def rule():
        return daemon.call("/v1/check", ham(1))["rule"]

    daemon.configure(policy={"deny": ["example.org"]})
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: rule() == "DENIED")
    daemon.config.write_text("polcy: {}")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reload_refused" in daemon.log.read_text())
    assert rule() == "DENIED"
