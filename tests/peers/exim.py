"""A private Exim, from .ci/install-exim, whose only route is to one local Maildir."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.peers import require
from tests.peers.dns_server import answering

# The two includes are where Debian's configuration has them.
_CONFIG = """\
.include_if_exists {home}/config/conf.d/main/00_spamd
primary_hostname = mx.example.org
spool_directory = {home}/spool
log_file_path = {home}/spool/%slog
keep_environment =
tls_advertise_hosts =
host_lookup =
deliver_drop_privilege
acl_smtp_rcpt = accept
acl_smtp_data = check_data
{main}
begin acl
check_data:
  {data_acl}
  .ifdef CHECK_DATA_LOCAL_ACL_FILE
  .include CHECK_DATA_LOCAL_ACL_FILE
  .endif
  accept
begin routers
everyone:
  driver = accept
  transport = maildir
begin transports
maildir:
  driver = appendfile
  directory = {home}/spool/Maildir
  maildir_format
  user = Debian-exim
"""
_DEBCONF = """\
dc_eximconfig_configtype='local'
dc_other_hostnames='example.org'
dc_use_split_config='{is_split}'
CFILEMODE='644'
"""


@contextmanager
def name_server(exim, records):
    """Make Exim ask only a private DNS server, which has these TXT records."""
    address = f"127.53.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"
    (exim.home / "resolv.conf").write_text(f"nameserver {address}\n")
    mounting = f'mount --bind {exim.home}/resolv.conf /etc/resolv.conf && exec "$@"'
    exim.resolver = [require("unshare"), "-m", "sh", "-c", mounting, "sh"]
    with answering(address, records):
        yield


class Exim:
    """`config` is the folder to give `spamd setup`."""

    def __init__(self, home, main="", data_acl=""):
        self._exim = require("/opt/spamd-exim/exim", root=True)
        self.home = Path(home)
        self.config, self._spool = self.home / "config", self.home / "spool"
        self.config.mkdir(parents=True)
        self._spool.mkdir()
        shutil.chown(self._spool, "Debian-exim")
        (self.config / "exim.conf").write_text(_CONFIG.format(home=self.home, main=main, data_acl=data_acl))
        self._main = self.config / "exim.conf"
        self.resolver = []  # Words that go before the command.

    def use_debians_settings(self, is_split):
        """Those of exim4-config, with no route out. Returns what must be run after a change."""
        generator = require("/opt/spamd-exim/usr/sbin/update-exim4.conf")
        (self.config / "exim.conf").unlink()
        shutil.copytree("/opt/spamd-exim/etc/exim4", self.config, dirs_exist_ok=True)
        (self.config / "update-exim4.conf.conf").write_text(_DEBCONF.format(is_split=str(is_split).lower()))
        local = f"primary_hostname = mx.example.org\nSPOOLDIR = {self._spool}\nlog_file_path = {self._spool}/%slog\n"
        (self.config / ("conf.d/main/000_local" if is_split else "exim4.conf.localmacros")).write_text(local)
        self._main = self.home / "generated.conf"
        script = Path(generator).read_text().replace("/etc/exim4", str(self.config))
        return lambda: subprocess.run(["sh", "-c", script, "update-exim4.conf", "-o", self._main], check=True)

    def queued_headers(self):
        return [path.read_text() for path in sorted(self._spool.glob("input/*-H"))]

    def send(self, raw, recipient="inbox@example.org", login=None, client="192.0.2.1"):
        """Return the code of the reply to the message."""
        data = re.sub(rb"\r?\n", b"\r\n", raw).replace(b"\n.", b"\n..")
        envelope = f"EHLO client.example.org\r\nMAIL FROM:<sender@example.org>\r\nRCPT TO:<{recipient}>\r\nDATA\r\n"
        origin = ["-oMa", client, *(["-oMaa", "plain", "-oMai", login] if login else [])]
        replies = self._run("-odq", "-bs", *origin, input=envelope.encode() + data + b".\r\nQUIT\r\n")
        assert replies.count(b"\n250 ") >= 3, (self._spool / "mainlog").read_text()
        return int(replies.splitlines()[-2][:3])

    def take(self):
        """Deliver what is queued and not frozen; return and remove it."""
        self._run("-q")
        paths = sorted(self._spool.glob("Maildir/new/*"))
        messages = [path.read_bytes() for path in paths]
        for path in paths:
            path.unlink()
        return messages

    def run_queue_after(self, days):
        """Backdate the frozen mail, and try to deliver it."""
        for path in self._spool.glob("input/*-H"):
            if "\n-frozen " in (text := path.read_text()):
                path.write_text(
                    re.sub(r"(?m)^\d+(?= \d+$)", lambda time: str(int(time[0]) - days * 86400), text, count=1)
                )
                self._run("-q", path.name[:-2], path.name[:-2])

    def as_command(self):
        """Return a folder in which `exim` is this instance."""
        (program := self.home / "exim").write_text(f'#!/bin/sh\nexec {self._exim} -C {self._main} "$@"\n')
        program.chmod(0o755)
        return self.home

    def log(self):
        return (self._spool / "mainlog").read_text()

    def queue(self):
        return self._run("-bp").decode()

    def _run(self, *arguments, input=b""):
        command = [*self.resolver, self._exim, "-C", self._main, *arguments]
        result = subprocess.run(command, input=input, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout
