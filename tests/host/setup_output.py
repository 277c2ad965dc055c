"""Run `spamd setup`, and apply what it prints to a private peer."""

import grp
import json
import os
import pwd
import re
import signal
import subprocess

from tests.daemon_process import Daemon
from tests.peers import SEARCH_PATH

GROUP = grp.getgrnam("mail")  # Stands in for the service's own group.


def printed(daemon, *arguments):
    result = daemon.cli("setup", *map(str, arguments))
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


def steps(daemon, *arguments):
    return json.loads(printed(daemon, *arguments, "--json"))["steps"]


def apply(daemon, peer, directory, *options, without="postfix"):
    """Run the script as an administrator would, but for the commands that act on the host's services and accounts."""
    # Postfix's tools wait for a second whenever its files are new.
    backdate = f"touch -c -d '1 minute ago' {directory}/main.cf {directory}/master.cf"
    subprocess.run(backdate, shell=True, check=True)
    script = printed(daemon, peer, "--directory", directory, *options)
    ours = re.sub(rf"^(systemctl|usermod|id|{without}) .*", "", script, flags=re.M)
    shell = f'postconf() {{ command postconf "$@" && {backdate}; }}\n{ours}'
    result = subprocess.run(["sh", "-e"], input=shell, text=True, capture_output=True, env={"PATH": SEARCH_PATH})
    assert result.returncode == 0, result.stderr
    return script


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
        self.process.send_signal(signal.SIGHUP)

    def lessons(self):
        """Each active lesson's user and label, oldest first."""
        entries = self.call("/v1/history?limit=1000")["entries"]
        return [(entry["user"], entry["label"]) for entry in reversed(entries) if entry["state"] == "active"]
