"""A Debian mail host under its own systemd, with Postfix, Dovecot and SpamAssassin as their packages start them.

It is a container with no network but loopback, so no mail can leave it.
"""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.daemon_process import accepts, wait_until
from tests.peers import require
from tests.peers.debian import USERS, network_of

_CACHE = Path(__file__).parents[2] / "build/live"
_PACKAGES = (
    "systemd-sysv dbus postfix dovecot-imapd dovecot-lmtpd dovecot-sieve spamc spamassassin spamd spamass-milter "
    "python3-venv procps man-db bash-completion perl-openssl-defaults"  # debootstrap cannot find that one by itself.
)
_ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME": "/root", "LANG": "C.UTF-8"}

# The host's systemd, if it has one, gives the container a cgroup. Otherwise it gets one here.
_WITHOUT_SYSTEMD = """
for group in $GROUPS_TO_JOIN; do mkdir -p $group; echo $$ >$group/cgroup.procs; done
mount -t tmpfs none /run
SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 exec "$@" --keep-unit
"""

_DOVECOT = {
    "2.3": """
mail_location = maildir:~/Maildir
passdb {
  driver = passwd-file
  args = /etc/dovecot/users
}
userdb {
  driver = passwd-file
  args = /etc/dovecot/users
}
protocol lmtp {
  mail_plugins = $mail_plugins sieve
}
plugin {
  sieve_after = /etc/dovecot/junk.sieve
}""",
    "2.4": """
mail_driver = maildir
mail_path = ~/Maildir
mail_inbox_path =
passdb passwd-file {
  passwd_file_path = /etc/dovecot/users
}
userdb passwd-file {
  passwd_file_path = /etc/dovecot/users
}
protocol lmtp {
  auth_username_format = %{user | lower}
  mail_plugins {
    sieve = yes
  }
}
sieve_script junk {
  type = after
  path = /etc/dovecot/junk.sieve
}""",
}

_SITE = """
useradd --uid 5000 --user-group vmail
install -d -o vmail -g vmail /var/vmail
cd /etc/dovecot
for user in {users}; do echo "$user:{{PLAIN}}test:5000:5000::/var/vmail/$user::"; done >users
sed -i 's/^!include auth-system/#&/' conf.d/10-auth.conf
echo 'require ["fileinto", "mailbox"]; if header :is "X-Spam-Flag" "YES" {{ fileinto :create "Junk"; }}' >junk.sieve
cat >conf.d/95-site.conf <<'END'
{dovecot}
service lmtp {{
  unix_listener /var/spool/postfix/private/dovecot-lmtp {{
    user = postfix
  }}
}}
END
sievec junk.sieve

printf 'required_score 15\\nuse_bayes 0\\nbody PRIZES /prize|lottery/i\\nscore PRIZES 20\\n' >/etc/spamassassin/site.cf
echo 'OPTIONS="--local --max-children 1 --nouser-config -u debian-spamd"' >>/etc/default/spamd
echo 'OPTIONS="-u spamass-milter"' >>/etc/default/spamass-milter
postconf myhostname=mx.a.example myorigin=a.example mydestination= inet_protocols=ipv4 default_transport=error \\
    smtpd_peername_lookup=no smtpd_authorized_xclient_hosts=127.0.0.1 'virtual_mailbox_domains=a.example b.example' \\
    virtual_transport=lmtp:unix:private/dovecot-lmtp smtpd_milters=unix:/spamass/spamass.sock \\
    'virtual_alias_maps=inline:{{postmaster@a.example={postmaster}}}'
systemctl restart spamd spamass-milter dovecot postfix
"""
POSTMASTER = "admin@a.example"


def _installed(suite):
    """Made once, in a few minutes."""
    if not (root := _CACHE / suite).exists():
        draft, packages = root.with_suffix(".draft"), ",".join(_PACKAGES.split())
        subprocess.run(["rm", "-rf", "--one-file-system", draft], check=True)
        _CACHE.mkdir(parents=True, exist_ok=True)
        debootstrap = [require("debootstrap"), "--variant=minbase", f"--include={packages}", suite, draft]
        subprocess.run(["unshare", "--mount", "--pid", "--fork", *debootstrap], check=True)
        (draft / "etc/hostname").write_text("mx\n")
        (draft / "etc/hosts").write_text("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 mx.a.example mx\n")
        (draft / "etc/resolv.conf").write_text("")
        draft.rename(root)
    return root


class Booted:
    """While it is up, this thread's connections go to the host's own loopback."""

    def __init__(self, root):
        self.root, self._up = root, ExitStack()

    def boot(self):
        name = f"spamd-live-{os.getpid()}"
        command = [require("systemd-nspawn"), "--boot", "-D", self.root, "-M", name, "--register=no"]
        command += ["--private-network", "--resolv-conf=off", "--link-journal=no", "--console=passive"]
        groups = []
        if not Path("/run/systemd/system").exists():
            tops = (Path("/sys/fs/cgroup", hierarchy) for hierarchy in ("", "unified", "systemd"))
            groups = [top / name for top in tops if (top / "cgroup.procs").exists()]
            command = ["unshare", "--mount", "sh", "-ec", _WITHOUT_SYSTEMD, "sh", *command]
        for group in groups:
            self._up.callback(subprocess.run, ["find", group, "-depth", "-type", "d", "-delete"])
        environment = _ENVIRONMENT | {"GROUPS_TO_JOIN": " ".join(map(str, groups))}
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        nspawn = self._up.enter_context(subprocess.Popen(command, env=environment, **quiet))
        self._up.callback(nspawn.send_signal, signal.SIGTERM)  # An orderly shutdown.
        finding = ["pgrep", "-x", "-P", str(nspawn.pid), "systemd"]
        self._pid = int(wait_until(lambda: subprocess.run(finding, capture_output=True).stdout))
        wait_until(lambda: self.run("systemctl is-system-running --wait", check=False) in ("running\n", "degraded\n"))
        self._up.enter_context(network_of(self._pid))

    def shut_down(self):
        self._up.close()

    def reboot(self):
        self.shut_down()
        self.boot()
        self.wait_for_servers()

    def wait_for_servers(self):
        wait_until(lambda: accepts(25) and accepts(143) and accepts(783))

    def run(self, command, check=True):
        """Type a command as root. Returns what it prints."""
        shell = ["nsenter", "-t", str(self._pid), "--all", "--root", "--wd", "bash", "-eo", "pipefail", "-c", command]
        result = subprocess.run(shell, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=_ENVIRONMENT)
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result.stdout


@contextmanager
def running(suite, home):
    require("systemd-nspawn", root=True)
    host = Booted(home / "root")
    subprocess.run(["cp", "-a", _installed(suite), host.root], check=True)
    try:
        host.boot()
        dovecot, users = _DOVECOT[host.run("dovecot --version")[:3]], " ".join([*USERS, POSTMASTER])
        host.run(_SITE.format(users=users, dovecot=dovecot, postmaster=POSTMASTER))
        host.wait_for_servers()
        yield host
        print(host.run("journalctl --no-pager -n 100"))  # pytest shows it if the test failed.
    finally:
        host.shut_down()
