"""Whether Dovecot files spam and reports moves. Its real hooks are run, as the account that owns the mail."""

import os
import pwd
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from spamd.host.doctor import probes
from spamd.host.doctor.findings import Finding
from spamd.host.installation import SERVICE, Installation, ask, read_text
from spamd.host.setup import dovecot
from spamd.host.setup.servers import Servers

_SET_UP = "Apply `spamd setup dovecot`."
_PLUGINS = {"imap": "imap_sieve", "lmtp": "sieve", "lda": "sieve"}
_PROBED_USER = "spamd-doctor@doctor.invalid"
_SCANNED = b"X-Spam-Status: No\r\n"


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
        yield _filing(servers)


def _setting_faults(host: Installation, config: dovecot.Config) -> Iterator[Finding]:
    *scripts, _ = dovecot.files(host, config, dovecot.installed_version())
    for file in scripts:
        if not os.access(file.path, os.X_OK if file.mode == "755" else os.F_OK):
            yield Finding("fail", "dovecot", f"{file.path} is missing, or cannot be run.", _SET_UP)
        elif file.path.endswith(".sieve") and file.path not in config.text:
            yield Finding("fail", "dovecot", f"A later setting takes the place of {file.path}.", _SET_UP)
        elif read_text(file.path) != file.content:
            yield Finding("warn", "dovecot", f"{file.path} is from another release, or other settings.", _SET_UP)
    for protocol, plugin in _PLUGINS.items():
        if plugin not in ask("doveconf", "-c", config.main, "-f", f"protocol={protocol}", "mail_plugins").split():
            text = f"For {protocol}, a later setting takes {plugin} out of mail_plugins."
            yield Finding("fail", "dovecot", text, "Add it to that setting.")
    for name in "sieve_imapsieve", "sieve_extprograms", "vnd.dovecot.pipe", "vnd.dovecot.execute", "editheader":
        if name not in config.text:
            yield Finding("fail", "dovecot", f"Sieve lacks {name}.", _SET_UP)


def _filing(servers: Servers) -> Finding:
    config, postfix = servers.dovecot, servers.postfix
    with tempfile.TemporaryDirectory() as folder:
        if not _compiles(config, Path(folder)):
            return Finding("fail", "filing", f"Dovecot cannot compile the scripts in {config.scripts}.", _SET_UP)
    names = ["virtual_transport"]
    if not postfix.value("virtual_mailbox_maps"):
        names += ["mailbox_transport", "mailbox_command", "local_transport"]
    # A table or a command of the site's own may well lead to Dovecot.
    is_plain = {postfix.value(name).partition(":")[0] for name in names} <= {"", "virtual", "local"}
    if postfix.entrances and is_plain and not postfix.value("transport_maps"):
        text = "Postfix delivers mail by itself, and not through Dovecot, so nothing files spam into Junk."
        remedy = "Set virtual_transport, or mailbox_transport for system users, to Dovecot's LMTP socket."
        return Finding("fail", "filing", text, remedy)
    return Finding("ok", "filing", "Dovecot runs the script that files spam into Junk.")


def _compiles(config: dovecot.Config, folder: Path) -> bool:
    for script in Path(config.scripts).glob("*.sieve"):
        ask("sievec", "-c", config.main, str(script), str(folder / script.stem))
        if not (folder / script.stem).exists():
            return False
    return True


def hooks(host: Installation, config: dovecot.Config) -> Iterator[Finding]:
    """These need the daemon."""
    if not config.is_connected:
        return
    granted = ask(
        "doveconf", "-c", config.main, "-f", "protocol=imap", "mail_access_groups", "service/imap/extra_groups"
    )
    groups = (
        [host.gid] if host.gid is not None and {str(host.gid), host.group} & set(re.split(r"[\s,]+", granted)) else []
    )
    virtual = config.mail_accounts()
    for name in virtual or ["nobody"]:  # Any system user would do.
        try:
            account = pwd.getpwnam(name) if not name.isdecimal() else pwd.getpwuid(int(name))
            identity = account.pw_uid, account.pw_gid, groups
        except KeyError:
            if not name.isdecimal():
                continue
            identity = int(name), int(name), groups
        yield _as_mail_account(host, config, name, identity, _PROBED_USER if virtual else name)


def _as_mail_account(
    host: Installation, config: dovecot.Config, account: str, identity: tuple[int, int, list[int]], user: str
) -> Finding:
    uid, gid, imap_groups = identity

    def run(*command: str, message: bytes, groups: list[int]) -> subprocess.CompletedProcess[bytes]:
        environment = {"USER": user, "PATH": "/usr/local/bin:/usr/bin:/bin"}
        return subprocess.run(
            command, input=message, capture_output=True, env=environment, user=uid, group=gid, extra_groups=groups
        )

    settings, probe = host.settings, probes.message(host.settings)
    # To forget a message that was never taught takes the same rights as a report, and changes nothing.
    forget = ["spamc", "-F", "/dev/null", "-x", "--connect-retries", "1", "-t", "10", "-U", settings.socket_path]
    code = run("env", *forget, "-u", user, "-L", "forget", message=probe, groups=imap_groups).returncode
    if code == 127:
        return Finding("fail", "reports", "spamc is missing, and Dovecot's hooks need it.", "Install spamc.")
    if code == os.EX_IOERR:
        text = f"spamd refuses the reports that the account {account} makes for its users."
        remedy = f"Put {account} in feedback.trusted_accounts, and run `systemctl reload {SERVICE}`."
        return Finding("fail", "reports", text, remedy)
    if code:
        return Finding("fail", "reports", f"The account {account} cannot open {settings.socket_path}.", _SET_UP)
    if not settings.listen.spamc and config.starts_as_root("lmtp") and dovecot.installed_version() == "2.3":
        text = "Dovecot 2.3 cannot open the socket as it delivers, so all recipients of a message share one verdict."
        return Finding("warn", "reports", text, f"Switch listen.spamc on, and restart spamd. {_SET_UP}")
    hook, groups = f"{config.programs('execute')}/spamd-verdict", [] if settings.listen.spamc else imap_groups
    if not run("env", hook, message=_SCANNED + probe, groups=groups).stdout.startswith((b"replace|YES|", b"shadow")):
        return Finding("fail", "reports", f"{hook} gets no verdict for a mailbox.", _SET_UP)
    return Finding("ok", "reports", f"As {account}, Dovecot can report a move and get a mailbox's own verdict.")
