"""Run Dovecot's real hooks and its filing script, as the account that owns the mail. These need the daemon."""

import os
import pwd
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from spamd.host.doctor import probes
from spamd.host.doctor.dovecot_checks import SET_UP
from spamd.host.doctor.findings import Finding
from spamd.host.installation import RELOAD, Installation, ask
from spamd.host.setup import dovecot

_PROBED_USER = "spamd-doctor@doctor.invalid"
_SCANNED = b"X-Spam-Status: No\r\n"
_SIEVE_SETTINGS = re.compile(r"^(?:dovecot_\w+ = .*|sieve_\w+ = .*|(?:plugin|sieve_.*) {\n(?:  .*\n)*})", re.M)
_SCRATCH_MAIL = {"2.3": "mail_location = maildir:~/mail", "2.4": "mail_driver = maildir\nmail_path = ~/mail"}


class _Account(NamedTuple):
    name: str
    uid: int
    gid: int
    user: str  # Whose mail it is handling.

    def run(self, *command: str, message: bytes = b"", groups: Sequence[int]) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            ["env", *command],
            input=message,
            capture_output=True,
            env={"USER": self.user, "PATH": "/usr/local/bin:/usr/bin:/bin"},
            user=self.uid,
            group=self.gid,
            extra_groups=groups,
        )


def check(host: Installation, config: dovecot.Config) -> Iterator[Finding]:
    if not config.is_connected:
        return
    granted = ask(
        "doveconf", "-c", config.main, "-f", "protocol=imap", "mail_access_groups", "service/imap/extra_groups"
    )
    groups = (
        [host.gid] if host.gid is not None and {str(host.gid), host.group} & set(re.split(r"[\s,]+", granted)) else []
    )
    for account in _accounts(config):
        yield (reporting := _reporting(host, account, groups))
        if reporting.level == "ok":
            yield _filing(host, config, account, [] if host.settings.listen.spamc else groups)


def _accounts(config: dovecot.Config) -> Iterator[_Account]:
    virtual = config.mail_accounts()
    for name in virtual or ["nobody"]:  # Any system user would do.
        user = _PROBED_USER if virtual else name
        try:
            found = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
            yield _Account(name, found.pw_uid, found.pw_gid, user)
        except KeyError:
            if name.isdecimal():
                yield _Account(name, int(name), int(name), user)


def _reporting(host: Installation, account: _Account, groups: Sequence[int]) -> Finding:
    socket, name = host.settings.socket_path, account.name
    # To forget a message that was never taught takes the same rights as a report, and changes nothing.
    spamc = ["spamc", "-F", "/dev/null", "-x", "--connect-retries", "1", "-t", "10", "-U", socket, "-u", account.user]
    code = account.run(*spamc, "-L", "forget", message=probes.message(host.settings), groups=groups).returncode
    if code == 127:
        return Finding("fail", "reports", "spamc is missing, and Dovecot's hooks need it.", "Install spamc.")
    if code == os.EX_IOERR:
        text = f"spamd refuses the reports that the account {name} makes for its users."
        remedy = f"Put {name} in feedback.trusted_accounts, and run `{RELOAD}`."
        return Finding("fail", "reports", text, remedy)
    if code:
        return Finding("fail", "reports", f"The account {name} cannot open {socket}.", SET_UP)
    return Finding("ok", "reports", f"As {name}, Dovecot can report a move.")


def _filing(host: Installation, config: dovecot.Config, account: _Account, groups: Sequence[int]) -> Finding:
    settings, version = host.settings, dovecot.installed_version()
    if not settings.listen.spamc and config.starts_as_root("lmtp") and version == "2.3":
        text = "Dovecot 2.3 cannot open the socket as it delivers, so all recipients of a message share one verdict."
        return Finding("warn", "filing", text, f"Switch listen.spamc on, and restart spamd. {SET_UP}")
    hook, spam = f"{config.programs('execute')}/spamd-verdict", _SCANNED + probes.message(settings)
    answer = account.run(hook, message=spam, groups=groups).stdout
    if answer == b"shadow":
        return Finding("ok", "filing", f"As {account.name}, Dovecot is told that this is a trial, and files nothing.")
    if not answer.startswith(b"replace|YES|"):
        return Finding("fail", "filing", f"{hook} gets no verdict for a mailbox.", SET_UP)
    with tempfile.TemporaryDirectory() as home:
        # Only Sieve's settings, since with the rest Dovecot would make a mailbox for the made-up user.
        scratch, mail = Path(home, "dovecot.conf"), Path(home, "spam.eml")
        mail.write_bytes(spam)
        scratch.write_text("\n".join([*_SIEVE_SETTINGS.findall(config.text), _SCRATCH_MAIL[version], ""]))
        for path in scratch, mail, home:
            os.chown(path, account.uid, account.gid)
        script = f"{config.scripts}/file-spam.sieve"
        tried = account.run(f"HOME={home}", "sieve-test", "-c", str(scratch), script, str(mail), groups=groups)
    if not re.search(rb"store message in folder: .*Junk", tried.stdout):
        cause = re.search(r"(?i)(?:error|fatal|warning): (.*)", tried.stderr.decode(errors="replace"))
        text = f"In a test run, {script} did not file spam into Junk{f': {cause[1]}' if cause else '.'}"
        return Finding("fail", "filing", text, f"{SET_UP} If that does not help, check Dovecot's sieve_ settings.")
    return Finding("ok", "filing", f"As {account.name}, Dovecot gets a mailbox's own verdict and files spam into Junk.")
