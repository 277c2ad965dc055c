"""A private Exim, from .ci/install-exim, whose only route is to one local Maildir."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.peers import require

# The two includes are where Debian's configuration has them.
_CONFIG = """\
.include {home}/config/conf.d/main/00_spamd
primary_hostname = mx.example.org
spool_directory = {home}/spool
log_file_path = {home}/spool/%slog
keep_environment =
tls_advertise_hosts =
host_lookup =
deliver_drop_privilege
acl_smtp_rcpt = accept
acl_smtp_data = check_data
begin acl
check_data:
  .include CHECK_DATA_LOCAL_ACL_FILE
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


class Exim:
    """`config` is the folder to give `spamd setup`."""

    def __init__(self, home):
        self._exim = require("/opt/spamd-exim/exim", root=True)
        self.home = Path(home)
        self.config, self._spool = self.home / "config", self.home / "spool"
        self.config.mkdir(parents=True)
        self._spool.mkdir()
        shutil.chown(self._spool, "Debian-exim")
        (self.config / "exim.conf").write_text(_CONFIG.format(home=self.home))

    def send(self, raw, recipient="inbox@example.org", login=None):
        """Return the code of the reply to the message."""
        data = re.sub(rb"\r?\n", b"\r\n", raw).replace(b"\n.", b"\n..")
        envelope = f"EHLO client.example.org\r\nMAIL FROM:<sender@example.org>\r\nRCPT TO:<{recipient}>\r\nDATA\r\n"
        client = ["-oMa", "192.0.2.1", *(["-oMaa", "plain", "-oMai", login] if login else [])]
        replies = self._run("-odq", "-bs", *client, input=envelope.encode() + data + b".\r\nQUIT\r\n")
        return int(replies.splitlines()[-2][:3])

    def take(self):
        """Deliver what is queued and not frozen; return and remove it."""
        self._run("-q")
        paths = sorted(self._spool.glob("Maildir/new/*"))
        messages = [path.read_bytes() for path in paths]
        for path in paths:
            path.unlink()
        return messages

    def queue(self):
        return self._run("-bp").decode()

    def _run(self, *arguments, input=b""):
        command = [self._exim, "-C", self.config / "exim.conf", *arguments]
        result = subprocess.run(command, input=input, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout
