"""A private Dovecot with IMAP and LMTP. Any name logs in, and all mail belongs to the account `nobody`."""

import imaplib
import os
import poplib
import shutil
import signal
import smtplib
import subprocess
import time
from pathlib import Path

from imapclient import imap_utf7

from tests.daemon_process import accepts, free_port, wait_until
from tests.peers import require

_COMMON = """\
base_dir = {home}/run
state_dir = {home}/state
log_path = {home}/dovecot.log
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
sendmail_path = /bin/false
auth_username_chars =
mail_uid = nobody
mail_gid = nogroup
mail_fsync = never
namespace inbox {{
  inbox = yes
  separator = /
  mailbox Pourriel {{
    special_use = \\Junk
  }}
  mailbox Corbeille {{
    special_use = \\Trash
  }}
}}
service imap-login {{
  inet_listener imap {{
    port = {imap}
  }}
}}
service stats {{
  unix_listener stats-writer {{
    mode = 0666
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp}
  }}
}}
"""
_POP3 = """
protocols = imap lmtp pop3
service pop3-login {{
  inet_listener pop3 {{
    port = {port}
  }}
}}
"""
_BY_VERSION = {
    "2.3": """\
auth_username_format = %Ln
mail_home = {home}/mail/%Mu
mail_location = maildir:~/Maildir:LAYOUT=fs
passdb {{
  driver = static
  args = password=test
}}
userdb {{
  driver = static
  args = uid=nobody
}}
""",
    "2.4": """\
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
auth_username_format = %{{user | username | lower}}
mail_home = {home}/mail/%{{user | md5}}
mail_driver = maildir
mail_path = ~/Maildir
mailbox_list_layout = fs
passdb static {{
  password = test
}}
userdb static {{
  fields {{
    uid = nobody
  }}
}}
""",
}


def encode_folder_name(name):
    return imap_utf7.encode(name).decode()


class Dovecot:
    """Logins have no domain, as on a host with system users. `config` is the folder to give `spamd setup`."""

    def __init__(self, home, more="", *, pop3=False):
        """`more` is settings, or those for each version."""
        self._dovecot = require("dovecot", root=True)
        require("sievec")
        self.home, self.imap_port, self.lmtp_port = Path(home), free_port(), free_port()
        self.config, self.log = self.home / "config", self.home / "dovecot.log"
        self.config.mkdir(parents=True)
        (self.home / "mail").mkdir()
        shutil.chown(self.home / "mail", "nobody")
        version = subprocess.check_output([self._dovecot, "--version"], text=True)[:3]
        self.version, self.pop3_port, more = version, free_port(), more if isinstance(more, str) else more[version]
        if pop3:
            require("/usr/lib/dovecot/pop3")
            more += _POP3.format(port=self.pop3_port)
        text = (_BY_VERSION[version] + _COMMON).format(home=self.home, imap=self.imap_port, lmtp=self.lmtp_port)
        (self.config / "dovecot.conf").write_text(f"{text}{more}\n!include_try conf.d/*.conf\n")

    def __enter__(self):
        self._process = subprocess.Popen([self._dovecot, "-F", "-c", self.config / "dovecot.conf"], process_group=0)
        wait_until(lambda: self._process.poll() is not None or accepts(self.imap_port))
        assert self._process.poll() is None
        return self

    def __exit__(self, *_):
        os.killpg(self._process.pid, signal.SIGKILL)  # An orderly stop takes a second.
        self._process.wait(30)

    def login(self, user):
        return Mailboxes(self.imap_port, user)

    def deliver(self, user, raw):
        with smtplib.LMTP("127.0.0.1", self.lmtp_port, "mx.example.org") as lmtp:
            lmtp.sendmail("sender@example.org", [user], raw.replace(b"\n", b"\r\n"))

    def fetch_all(self, user):
        """By POP3, leaving the mail on the server."""
        pop = poplib.POP3("127.0.0.1", self.pop3_port, timeout=60)
        pop.user(user)
        pop.pass_("test")
        fetched = [b"\n".join(pop.retr(number + 1)[1]) for number in range(pop.stat()[0])]
        pop.quit()
        return fetched

    def deliver_as_owner(self, user, raw):
        """Through dovecot-lda, which a mail server runs without root."""
        command = [require("/usr/lib/dovecot/dovecot-lda"), "-c", self.config / "dovecot.conf", "-d", user]
        command += ["-o", "log_path=/dev/stderr"]
        result = subprocess.run(
            command, input=raw, capture_output=True, user="nobody", group="nogroup", extra_groups=[]
        )
        assert result.returncode == 0, result.stderr

    def errors(self):
        return [line for line in self.log.read_text().splitlines() if "Error" in line or "Fatal" in line]


class Mailboxes(imaplib.IMAP4):
    def __init__(self, port, user):
        super().__init__("127.0.0.1", port, timeout=60)
        self.authenticate("PLAIN", lambda _: f"\0{user}\0test".encode())

    def put(self, folder, raw, flags="", days_old=0):
        self.create(f'"{folder}"')
        arrived = imaplib.Time2Internaldate(time.time() - days_old * 86400)
        assert self.append(f'"{folder}"', f"({flags})", arrived, raw)[0] == "OK"

    def messages(self, folder):
        status, [count] = self.select(f'"{folder}"')
        if status != "OK" or not int(count):
            return []
        return [part[1] for part in self.fetch("1:*", "(BODY.PEEK[])")[1] if isinstance(part, tuple)]

    def move_all(self, source, target):
        self.create(f'"{target}"')
        assert int(self.select(f'"{source}"')[1][0])
        assert self.uid("MOVE", "1:*", f'"{target}"')[0] == "OK"
