"""A Debian mail host, as its packages configure it, with virtual users on two domains.

It lives in namespaces of its own: it has no network but loopback, and whatever it writes, accounts included, goes to a
scratch layer. So set-up's scripts run whole, with their usual paths and ports. Only systemctl is a stand-in.
"""

import ctypes
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.daemon_process import accepts, wait_until
from tests.peers import require

USERS = ("sales@a.example", "office@a.example", "sales@b.example")

_START = """
mount -t tmpfs none {home}
for folder in etc var usr/local; do
    mkdir -p {home}/$folder/upper {home}/$folder/work
    mount -t overlay -o lowerdir=/$folder,upperdir={home}/$folder/upper,workdir={home}/$folder/work none /$folder
done
for folder in /run /home /var/log /var/mail /var/spool/postfix /etc/dovecot /var/lib/dovecot /var/lib/postfix; do
    mount -t tmpfs -o mode=755 none $folder
done
ip link set lo up
hostname mx.a.example
echo started
read -r _
"""

_CONFIGURE = """
rm -rf /etc/spamd /var/lib/spamd /var/lib/spamd-* /var/vmail /usr/local/bin/spamd
ln -s {spamd} /usr/local/bin/spamd
install /dev/stdin /usr/local/bin/systemctl <<'END'
{systemctl}
END
install /dev/stdin /usr/local/sbin/postconf <<'END'
#!/bin/sh -e
# Postfix's tools wait for a second whenever its files are new.
/usr/sbin/postconf "$@"
touch -c -d yesterday /etc/postfix/main.cf /etc/postfix/master.cf
END
id vmail >/dev/null 2>&1 || useradd --system --user-group vmail
install -d -o vmail -g vmail /var/vmail

cd /etc/dovecot
cp -r /usr/share/dovecot/conf.d /usr/share/dovecot/dovecot.conf .
printf '%s:{{PLAIN}}test\\n' {users} >users
sed -i -E '/^passdb/,/^}}/d; s/^(ssl_cert|ssl_key)/#&/' conf.d/auth-system.conf.ext conf.d/10-ssl.conf
cat >conf.d/95-site.conf <<'END'
protocols = imap lmtp
ssl = no
log_path = /var/log/dovecot.log
listen = 127.0.0.1
mail_location = maildir:~/Maildir
passdb {{
  driver = passwd-file
  args = /etc/dovecot/users
}}
userdb {{
  driver = static
  args = uid=vmail gid=vmail home=/var/vmail/%d/%n
}}
first_valid_uid = 100
service lmtp {{
  unix_listener /var/spool/postfix/private/dovecot-lmtp {{
    user = postfix
  }}
}}
END

cd /etc/postfix
chown postfix /var/lib/postfix
cp /usr/share/postfix/main.cf.debian main.cf
cp /usr/share/postfix/master.cf.dist master.cf
touch -d yesterday main.cf master.cf
postconf myhostname=mx.a.example mydestination= inet_protocols=ipv4 maillog_file=/var/log/postfix.log alias_maps= \\
    default_transport=error smtpd_peername_lookup=no smtpd_authorized_xclient_hosts=127.0.0.1 \\
    'virtual_mailbox_domains=a.example b.example' virtual_transport=lmtp:unix:private/dovecot-lmtp
postfix check
"""

# The daemon gets the account, folders and command that its unit names. The capability is for a checkout under /root.
_SYSTEMCTL = """#!/bin/sh -e
unit() { sed -n "s/^$1=//p" /etc/systemd/system/$2.service; }
stop() {
    [ -s $1 ] || return 0
    pid=$(cat $1); kill $pid
    while [ -e /proc/$pid ] && ! grep -q ') Z' /proc/$pid/stat 2>/dev/null; do sleep 0.05; done
    rm -f $1
}
case "$*" in
"restart postfix") postfix start >/run/said 2>&1 ;;
"restart opendkim opendmarc") for name in $2 $3; do install -d -o $name /run/$name; $name >/run/said 2>&1; done ;;
"restart clamav-daemon clamav-milter")
    install -d -o clamav /run/clamav /var/log/clamav; clamd >/run/said 2>&1; clamav-milter >/run/said 2>&1 ;;
"restart dovecot") stop /run/dovecot/master.pid; dovecot >/run/said 2>&1 || { cat /run/said; false; } ;;
"reload spamd-bayes")
    before=$(grep -c reloaded /var/log/spamd.log || true); kill -HUP $(cat /run/spamd-bayes.pid)
    while [ $(grep -c reloaded /var/log/spamd.log) = $before ]; do sleep 0.05; done ;;
"disable --now spamd-bayes.service" | "stop spamd-bayes") stop /run/spamd-bayes.pid; rm -rf /run/spamd ;;
"restart spamd-bayes "*)
    stop /run/spamd-bayes.pid
    rm -f /var/log/spamd.log
    user=$(unit User spamd-bayes)
    install -d -o $user -g $user /run/$(unit RuntimeDirectory spamd-bayes)
    install -d -o $user -g $user -m 700 /var/lib/$(unit StateDirectory spamd-bayes)
    setpriv --reuid $user --regid $user --clear-groups --inh-caps +dac_read_search --ambient-caps +dac_read_search \\
        $(unit ExecStart spamd-bayes) </dev/null >/var/log/spamd.log 2>&1 &
    echo $! >/run/spamd-bayes.pid
    until grep -qs 'started version' /var/log/spamd.log; do kill -0 $!; sleep 0.05; done ;;
"start spamd-bayes-release.socket")
    path=$(sed -n 's/^ListenStream=//p' /etc/systemd/system/$2)
    systemd-socket-activate --accept --inetd -l $path $(unit ExecStart spamd-bayes-release@) >/var/log/release 2>&1 &
    until chown spamd $path 2>/dev/null; do sleep 0.05; done ;;
"start spamd-bayes-"*) $(unit ExecStart $2) ;;
daemon-reload | enable* | disable*) ;;
*) echo "unexpected: systemctl $*" >&2; exit 1 ;;
esac"""

_SPAMASSASSIN = """
cat >>/etc/spamassassin/local.cf <<'END'
required_score 15
use_bayes 0
body PRIZES /prize|lottery|pills|bitcoin|casino|cash/i
score PRIZES 20
END
/usr/sbin/spamd --local --daemonize --max-children 1 --nouser-config -u debian-spamd --listen 127.0.0.1 \\
    --syslog /var/log/spamassassin.log >/dev/null 2>&1
install -d -o spamass-milter /var/spool/postfix/spamass
runuser -u spamass-milter -- spamass-milter -f -p /var/spool/postfix/spamass/spamass.sock >/dev/null 2>&1
until chown postfix /var/spool/postfix/spamass/spamass.sock 2>/dev/null; do sleep 0.05; done
postconf smtpd_milters=unix:/spamass/spamass.sock

cd /etc/dovecot
echo 'require ["fileinto", "mailbox"]; if header :is "X-Spam-Flag" "YES" { fileinto :create "Junk"; }' >junk.sieve
printf 'protocol lmtp {\\nmail_plugins = $mail_plugins sieve\\n}\\nplugin {\\nsieve_after = %s\\n}\\n' \\
    $PWD/junk.sieve >conf.d/96-junk.conf
sievec junk.sieve
"""

_RSPAMD = """
cd /etc/rspamd
echo 'disable_hyperscan = true;' >local.d/options.inc
echo 'config.regexp.PRIZES = { re = "/prize|lottery/i{mime}", score = 20 }' >rspamd.local.lua
echo 'reject = null; add_header = 15; greylist = null;' >local.d/actions.conf
echo 'symbols { BAYES_SPAM { weight = 0; } BAYES_HAM { weight = 0; } }' >local.d/statistics_group.conf
echo 'count = 1;' >local.d/worker-normal.inc
install -d -o _rspamd /run/rspamd /var/log/rspamd
rspamd -u _rspamd -g _rspamd >/run/said 2>&1
postconf smtpd_milters=inet:127.0.0.1:11332
"""


class Debian:
    """Inside `running`, this thread's connections go to the host's own loopback."""

    def __init__(self, pid):
        self._pid = pid

    def run(self, command, check=True):
        """Type a command as root. Returns what it prints."""
        entering = ["nsenter", "-t", str(self._pid), "-m", "-n", "-u", f"--pid=/proc/{self._pid}/ns/pid_for_children"]
        environment = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME": "/home", "LANG": "C.UTF-8"}
        shell = [*entering, "bash", "-eo", "pipefail", "-c", command]
        result = subprocess.run(shell, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=environment)
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result.stdout

    def add_spamassassin(self):
        """As a milter, with a Sieve rule that files what it flags."""
        require("spamass-milter")
        require("/usr/sbin/spamd")
        self.run(_SPAMASSASSIN)

    def add_rspamd(self):
        """As a milter, with what the manual says to switch off switched off."""
        require("rspamd")
        self.run(_RSPAMD)
        wait_until(lambda: accepts(11332) and accepts(11333))

    def start_servers(self):
        self.run(
            "systemctl restart dovecot; postfix start >/run/said 2>&1 || { cat /run/said /var/log/postfix.log; false; }"
        )
        wait_until(lambda: accepts(25) and accepts(143))

    def errors(self):
        lines = self.run("cat /var/log/dovecot.log /var/log/postfix.log").splitlines()
        lines = [line for line in lines if "file system clock" not in line]  # That is this machine's affair.
        return [line for line in lines if re.search("Error|Fatal|fatal|warning", line)]


@contextmanager
def network_of(pid):
    setns = ctypes.CDLL(None).setns
    with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{pid}/ns/net") as theirs:
        assert setns(theirs.fileno(), 0) == 0
        try:
            yield
        finally:
            assert setns(ours.fileno(), 0) == 0


@contextmanager
def running(home):
    for program in "postfix", "sievec", "spamc", "ip", "nsenter":
        require(program, root=True)
    # When that shell's input closes it ends, and the kernel ends every process on the host.
    unshare = ["unshare", "--mount", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = {"PATH": os.defpath + ":/usr/sbin"}
    with subprocess.Popen([*unshare, "bash", "-ec", _START.format(home=home)], env=environment, **pipes) as process:
        assert process.stdout.readline() == b"started\n"
        host, spamd = Debian(process.pid), Path(sys.executable).with_name("spamd")
        host.run(_CONFIGURE.format(spamd=spamd, systemctl=_SYSTEMCTL, users=" ".join(USERS)))
        with network_of(process.pid):
            yield host
