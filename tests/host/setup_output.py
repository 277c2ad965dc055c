"""Run `spamd setup`, and apply what it prints to a private peer."""

import grp
import io
import json
import os
import pwd
import re
import signal
import subprocess
from contextlib import redirect_stdout
from pathlib import Path

import yaml

from spamd.cli.group import run
from tests.daemon_process import Daemon, wait_until
from tests.peers import SEARCH_PATH

GROUP = grp.getgrnam("mail")  # Stands in for the service's own group.


def command(daemon, *arguments):
    """In this process, which saves starting Python each time."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())) as output:
        code = run([*map(str, arguments), "--config", str(daemon.config)])
    output.seek(0)
    return code, output.read()


def printed(daemon, *arguments):
    code, text = command(daemon, "setup", *arguments)
    assert code == 0
    return text


def steps(daemon, *arguments):
    return json.loads(printed(daemon, *arguments, "--json"))["steps"]


def apply(daemon, peer, directory, *options, without="postfix", may_start_trial=False):
    """Run the script as an administrator would, but for the commands that act on the host's services and accounts."""
    if peer in ("postfix", "exim") and not may_start_trial:
        daemon.configure(policy={"shadow": False, "own_networks": []} | daemon.settings.get("policy", {}))
    backdate = f"touch -c -d '1 minute ago' {directory}/main.cf {directory}/master.cf"
    settle(directory)
    script = printed(daemon, peer, *(["--directory", directory] if peer != "live" else []), *options)
    ours = re.sub(rf"^(systemctl|usermod|id|\S+ sweep|{without}) .*", "", script, flags=re.M)
    shell = f'postconf() {{ command postconf "$@" && {backdate}; }}\n{ours}'
    environment = os.environ | {"PATH": SEARCH_PATH}
    result = subprocess.run(["sh", "-e"], input=shell, text=True, capture_output=True, env=environment)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    if "systemctl reload spamd-bayes" in script:
        daemon.settings = yaml.safe_load(daemon.config.read_bytes())
        reload(daemon)
    return script


def settle(directory):
    """Postfix's tools wait for a second whenever its files are new."""
    for path in Path(directory).glob("ma*.cf"):
        os.utime(path, (0, 0))


def findings(daemon, *levels):
    """What `spamd doctor` says at those levels, by check."""
    said = {}
    for finding in json.loads(command(daemon, "doctor", "--json")[1])["findings"]:
        if finding["level"] in levels:
            said[finding["check"]] = said.get(finding["check"], "") + f"{finding['text']} {finding['remedy']}"
    return said


def reload(daemon):
    if daemon.process and daemon.process.poll() is None:
        before = daemon.log.read_text().count("reloaded")
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: daemon.log.read_text().count("reloaded") > before)


def as_account(name):
    """Arguments for subprocess that make a process such as Dovecot's: that account's, and in the socket's group."""
    account = pwd.getpwnam(name)
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [GROUP.gr_gid]}


class Service(Daemon):
    """A daemon laid out as the unit does it: private state, and a socket elsewhere for one group."""

    def __init__(self, home, listeners=(), **settings):
        super().__init__(home / "spamd", listeners, socket=str(home / "spamd/spamd.sock"), **settings)
        self.spool = self.home / "state-spool"

    def start(self):
        return super().start(group=GROUP.gr_gid if os.geteuid() == 0 else None)

    def reload(self):
        reload(self)

    def lessons(self):
        """Each active lesson's user and label, oldest first."""
        entries = self.call("/v1/history?limit=1000")["entries"]
        return [(entry["user"], entry["label"]) for entry in reversed(entries) if entry["state"] == "active"]
