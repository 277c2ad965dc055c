"""Whether Dovecot loads spamd's scripts, Postfix delivers through it, and the hooks work."""

import os
import pwd
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from spamd.host.doctor import Finding, probes
from spamd.host.installation import RELOAD, Installation, output_of, read_text
from spamd.host.setup import dovecot
from spamd.host.setup.servers import Servers
from spamd.settings.editing import written_value

_SET_UP = "Apply `spamd setup dovecot`."
_PLUGINS = {"imap": "imap_sieve", "lmtp": "sieve", "lda": "sieve"}
_PROBED_USER = "spamd-doctor@doctor.invalid"
_SCANNED = b"X-Spam-Status: No\r\n"
_SIEVE_SETTINGS = re.compile(r"^(?:dovecot_\w+ = .*|sieve_\w+ = .*|(?:plugin|sieve_.*) {\n(?:  .*\n)*})", re.M)
_PLUGIN_SETTING = re.compile(r"^  (?:imap)?sieve_.*", re.M)
_SCRATCH_MAIL = {"2.3": "mail_location = maildir:~/mail", "2.4": "mail_driver = maildir\nmail_path = ~/mail"}


def check(host: Installation, servers: Servers) -> Iterator[Finding]:
    config = servers.dovecot
    if not config.is_connected:
        if host.directory_of("dovecot") or os.path.exists(f"{config.scripts}/file-spam.sieve"):
            text = f"Dovecot in {config.directory} no longer loads spamd's scripts, so nothing is filed or reported."
            yield Finding("fail", "dovecot", text, _SET_UP)
        elif config.text:
            yield Finding("warn", "dovecot", f"Dovecot in {config.directory} is not connected to spamd.", _SET_UP)
        return
    faults = list(_setting_faults(host, config))
    yield from faults
    if all(fault.level != "fail" for fault in faults):
        yield from _filing_faults(servers)


def _setting_faults(host: Installation, config: dovecot.DovecotConfig) -> Iterator[Finding]:
    *scripts, settings = dovecot.files(host, config, dovecot.installed_version())
    if _PLUGIN_SETTING.findall(read_text(settings.path)) not in ([], _PLUGIN_SETTING.findall(settings.content)):
        text = f"Your Sieve settings have changed since {settings.path} was written, and it may hide the new ones."
        yield Finding("warn", "dovecot", text, _SET_UP)
    if config.has_pop3 and written_value(host.config, "policy.file_into_junk") is None:
        text = "Dovecot serves POP3, whose users cannot see what is filed into Junk."
        yield Finding("warn", "filing", text, f"{_SET_UP} If nobody uses POP3, set policy.file_into_junk to true.")
    for file in scripts:
        if not os.access(file.path, os.X_OK if file.mode == "755" else os.F_OK):
            yield Finding("fail", "dovecot", f"{file.path} is missing, or cannot be run.", _SET_UP)
        elif file.path.endswith(".sieve") and file.path not in config.text:
            yield Finding("fail", "dovecot", f"A later setting takes the place of {file.path}.", _SET_UP)
        elif read_text(file.path) != file.content:
            yield Finding("warn", "dovecot", f"{file.path} is from another release, or other settings.", _SET_UP)
    if not dovecot.is_read_last(config.directory):
        text = "Dovecot reads other settings after spamd's, so IMAP and delivery would miss any mail_plugins there."
        yield Finding("warn", "dovecot", text, _SET_UP)
    for protocol, plugin in _PLUGINS.items():
        if plugin not in output_of("doveconf", "-c", config.main, "-f", f"protocol={protocol}", "mail_plugins").split():
            text = f"For {protocol}, a later setting takes {plugin} out of mail_plugins."
            yield Finding("fail", "dovecot", text, _SET_UP)


def _filing_faults(servers: Servers) -> Iterator[Finding]:
    config, postfix = servers.dovecot, servers.postfix
    # This also finds a plugin or an extension that a later setting has taken away.
    if not all(output_of("sievec", "-c", config.main, "-d", str(x)) for x in Path(config.scripts).glob("*.sieve")):
        yield Finding("fail", "filing", f"Dovecot cannot compile the scripts in {config.scripts}.", _SET_UP)
    names = ["virtual_transport"]
    if not postfix.value("virtual_mailbox_maps"):
        names += ["mailbox_transport", "mailbox_command", "local_transport"]
    # A table or a command of the site's own may well lead to Dovecot.
    is_plain = {postfix.value(name).partition(":")[0] for name in names} <= {"", "virtual", "local"}
    if postfix.inbound_services and is_plain and not postfix.value("transport_maps"):
        text = "Postfix delivers mail by itself, and not through Dovecot, so nothing files spam into Junk."
        remedy = "Set virtual_transport, or mailbox_transport for system users, to Dovecot's LMTP socket."
        yield Finding("fail", "filing", text, remedy)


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


def hooks(host: Installation, config: dovecot.DovecotConfig) -> Iterator[Finding]:
    """Run them and the filing script, as the account that owns the mail. This needs the daemon."""
    if not config.is_connected:
        return
    granted = output_of(
        "doveconf", "-c", config.main, "-f", "protocol=imap", "mail_access_groups", "service/imap/extra_groups"
    )
    groups = (
        [host.gid] if host.gid is not None and {str(host.gid), host.group} & set(re.split(r"[\s,]+", granted)) else []
    )
    for account in _accounts(config):
        yield (reporting := _reporting(host, account, groups))
        if reporting.level == "ok":
            yield _filing(host, config, account, [] if host.settings.listen.spamc else groups)


def _accounts(config: dovecot.DovecotConfig) -> Iterator[_Account]:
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
        return Finding("fail", "reports", f"The account {name} cannot open {socket}.", _SET_UP)
    return Finding("ok", "reports", f"As {name}, Dovecot can report a move.")


def _filing(host: Installation, config: dovecot.DovecotConfig, account: _Account, groups: Sequence[int]) -> Finding:
    settings, version = host.settings, dovecot.installed_version()
    if not settings.listen.spamc and config.starts_as_root("lmtp") and version == "2.3":
        text = "Dovecot 2.3 cannot open the socket as it delivers, so all recipients of a message share one verdict."
        return Finding("warn", "filing", text, f"Switch listen.spamc on, and restart spamd. {_SET_UP}")
    hook, spam = f"{config.programs('execute')}/spamd-verdict", _SCANNED + probes.message(settings)
    answer = account.run(hook, message=spam, groups=groups).stdout
    if answer == b"shadow":
        return Finding("ok", "filing", f"As {account.name}, Dovecot is told that this is a trial, and files nothing.")
    if not answer.startswith(b"replace|YES|"):
        return Finding("fail", "filing", f"{hook} gets no verdict for a mailbox.", _SET_UP)
    if account.run(hook, message=b"X-Spam-Flag: YES", groups=groups).stdout == b"inbox":
        text = f"As {account.name}, Dovecot gets a mailbox's own verdict, and policy keeps spam in the inbox."
        return Finding("ok", "filing", text)
    with tempfile.TemporaryDirectory() as home:
        # Only Sieve's settings, since with the rest Dovecot would make a mailbox for the made-up user.
        scratch, mail = Path(home, "dovecot.conf"), Path(home, "spam.eml")
        mail.write_bytes(spam)
        scratch.write_text("\n".join([*_SIEVE_SETTINGS.findall(config.text), _SCRATCH_MAIL[version], ""]))
        for path in scratch, mail, home:
            os.chown(path, account.uid, account.gid)
        script = f"{config.scripts}/file-spam.sieve"
        test = "sieve-test", "-c", str(scratch), "-s", f"{config.scripts}/mark-spam.sieve", script, str(mail)
        tried = account.run(f"HOME={home}", *test, groups=groups)
    if not re.search(rb"store message in folder: .*Junk", tried.stdout):
        cause = re.search(r"(?i)(?:error|fatal|warning): (.*)", tried.stderr.decode(errors="replace"))
        text = f"In a test run, {script} did not file spam into Junk{f': {cause[1]}' if cause else '.'}"
        return Finding("fail", "filing", text, f"{_SET_UP} If that does not help, check Dovecot's sieve_ settings.")
    return Finding("ok", "filing", f"As {account.name}, Dovecot gets a mailbox's own verdict and files spam into Junk.")
