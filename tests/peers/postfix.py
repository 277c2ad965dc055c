"""A private Postfix that can deliver only to a local folder, or where a test points it."""

import json
import os
import shutil
import signal
import smtplib
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.daemon_process import accepts, free_port, is_running, wait_until
from tests.peers import require

_MAIN = """\
compatibility_level = 3.6
queue_directory = {home}/queue
data_directory = {home}/data
maillog_file = {home}/postfix.log
maillog_file_prefixes = {home}
myhostname = mx.example.org
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.0/8
mydestination =
alias_maps =
default_transport = error
relay_transport = error
smtp_dns_support_level = disabled
lmtp_dns_support_level = disabled
smtpd_peername_lookup = no
smtpd_authorized_xclient_hosts = 127.0.0.1
in_flow_delay = 0
local_header_rewrite_clients =
virtual_mailbox_domains = example.org
virtual_mailbox_base = {home}/mail
virtual_mailbox_maps = static:box/
virtual_uid_maps = static:65534
virtual_gid_maps = static:65534
"""
_MASTER = """\
127.0.0.1:{port} inet n - n - - smtpd
lmtp unix - - n - - lmtp
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 1 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n - 0 flush
proxymap unix - - n - - proxymap
showq unix n - n - - showq
error unix - - n - - error
retry unix - - n - - error
virtual unix - n n - - virtual
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix:
    """Takes mail for anyone at example.org on `port`. `main` and `master` are more lines for those two files.

    Mail lands in one Maildir unless `main` sets virtual_transport. Every folder above `home` must have mode 755.
    """

    def __init__(self, home, main="", master=""):
        self._postfix = require("postfix", root=True)
        self.home, self.port = Path(home), free_port()
        self.config, self.log = self.home / "config", self.home / "postfix.log"
        for name, owner in ("config", "root"), ("queue", "root"), ("data", "postfix"), ("mail", "nobody"):
            (self.home / name).mkdir(parents=True)
            shutil.chown(self.home / name, owner)
        overridden = {line.partition("=")[0].strip() for line in main.splitlines()}
        ours = [line for line in _MAIN.format(home=self.home).splitlines() if line.split()[0] not in overridden]
        (self.config / "main.cf").write_text("\n".join([*ours, main, ""]))
        (self.config / "master.cf").write_text(_MASTER.format(port=self.port) + master + "\n")

    def start(self):
        started = subprocess.run([self._postfix, "-c", self.config, "start"], capture_output=True, text=True)
        assert started.returncode == 0, started.stderr + (self.log.read_text() if self.log.exists() else "")
        wait_until(lambda: accepts(self.port))
        return self

    def stop(self):
        """`postfix stop` sends the same signal, but looks at the result only once a second."""
        with suppress(FileNotFoundError, ProcessLookupError):
            pid_file = self.home / "queue/pid/master.pid"
            os.kill(master := int(pid_file.read_text()), signal.SIGTERM)
            wait_until(lambda: not is_running(master))
            pid_file.unlink()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def connect(self, port=None, xclient=""):
        """Return an smtplib session. `xclient`, such as "ADDR=192.0.2.1 LOGIN=sales", says whom it stands for."""
        session = smtplib.SMTP("127.0.0.1", port or self.port, "client.example.org", timeout=60)
        if xclient:
            assert session.docmd("XCLIENT", xclient)[0] == 220
        session.ehlo()
        return session

    def send(self, raw, recipients=("inbox@example.org",), sender="sender@example.org", port=None, xclient=""):
        """Return the refused recipients. Raises as smtplib does."""
        with self.connect(port, xclient) as session:
            return session.sendmail(sender, list(recipients), raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))

    def delivered(self):
        """The files in the Maildir, where bounces to example.org land too."""
        return sorted((self.home / "mail/box/new").glob("*"))

    def take(self, count=1):
        """Wait for that many messages; return and remove all that are there."""
        wait_until(lambda: len(self.delivered()) >= count)
        messages = []
        for path in self.delivered():
            messages.append(path.read_bytes())
            path.unlink()
        return messages

    def queue(self):
        """What `postqueue -j` says of each queued message."""
        return [json.loads(line) for line in self._postqueue("-j").splitlines()]

    def flush(self):
        self._postqueue("-f")

    def _postqueue(self, option):
        return subprocess.run([require("postqueue"), "-c", self.config, option], capture_output=True, check=True).stdout
