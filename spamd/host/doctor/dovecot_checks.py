"""Whether Dovecot's settings load spamd's scripts, and Postfix delivers through it."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from spamd.host.doctor.findings import Finding
from spamd.host.installation import Installation, ask, read_text
from spamd.host.setup import dovecot, dovecot_order
from spamd.host.setup.servers import Servers

SET_UP = "Apply `spamd setup dovecot`."
_PLUGINS = {"imap": "imap_sieve", "lmtp": "sieve", "lda": "sieve"}


def check(host: Installation, servers: Servers) -> Iterator[Finding]:
    config = servers.dovecot
    if not config.is_connected:
        if host.directory_of("dovecot") or os.path.exists(f"{config.scripts}/file-spam.sieve"):
            text = f"Dovecot in {config.directory} no longer loads spamd's scripts, so nothing is filed or reported."
            yield Finding("fail", "dovecot", text, SET_UP)
        elif config.text:
            yield Finding("warn", "dovecot", f"Dovecot in {config.directory} is not connected to spamd.", SET_UP)
        return
    faults = list(_setting_faults(host, config))
    yield from faults
    if all(fault.level != "fail" for fault in faults):
        yield from _filing_faults(servers)


def _setting_faults(host: Installation, config: dovecot.Config) -> Iterator[Finding]:
    *scripts, _ = dovecot.files(host, config, dovecot.installed_version())
    for file in scripts:
        if not os.access(file.path, os.X_OK if file.mode == "755" else os.F_OK):
            yield Finding("fail", "dovecot", f"{file.path} is missing, or cannot be run.", SET_UP)
        elif file.path.endswith(".sieve") and file.path not in config.text:
            yield Finding("fail", "dovecot", f"A later setting takes the place of {file.path}.", SET_UP)
        elif read_text(file.path) != file.content:
            yield Finding("warn", "dovecot", f"{file.path} is from another release, or other settings.", SET_UP)
    if not dovecot_order.is_read_last(config.directory):
        text = "Dovecot reads other settings after spamd's, so IMAP and delivery would miss any mail_plugins there."
        yield Finding("warn", "dovecot", text, SET_UP)
    for protocol, plugin in _PLUGINS.items():
        if plugin not in ask("doveconf", "-c", config.main, "-f", f"protocol={protocol}", "mail_plugins").split():
            text = f"For {protocol}, a later setting takes {plugin} out of mail_plugins."
            yield Finding("fail", "dovecot", text, SET_UP)
    for name in "sieve_imapsieve", "sieve_extprograms", "vnd.dovecot.pipe", "vnd.dovecot.execute", "editheader":
        if name not in config.text:
            yield Finding("fail", "dovecot", f"Sieve lacks {name}.", SET_UP)


def _filing_faults(servers: Servers) -> Iterator[Finding]:
    config, postfix = servers.dovecot, servers.postfix
    with tempfile.TemporaryDirectory() as folder:
        if not _compiles(config, Path(folder)):
            yield Finding("fail", "filing", f"Dovecot cannot compile the scripts in {config.scripts}.", SET_UP)
    names = ["virtual_transport"]
    if not postfix.value("virtual_mailbox_maps"):
        names += ["mailbox_transport", "mailbox_command", "local_transport"]
    # A table or a command of the site's own may well lead to Dovecot.
    is_plain = {postfix.value(name).partition(":")[0] for name in names} <= {"", "virtual", "local"}
    if postfix.entrances and is_plain and not postfix.value("transport_maps"):
        text = "Postfix delivers mail by itself, and not through Dovecot, so nothing files spam into Junk."
        remedy = "Set virtual_transport, or mailbox_transport for system users, to Dovecot's LMTP socket."
        yield Finding("fail", "filing", text, remedy)


def _compiles(config: dovecot.Config, folder: Path) -> bool:
    for script in Path(config.scripts).glob("*.sieve"):
        ask("sievec", "-c", config.main, str(script), str(folder / script.stem))
        if not (folder / script.stem).exists():
            return False
    return True
