"""Where this installation keeps things, and the steps that every mail server's set-up shares."""

import grp
import json
import os
import re
import shlex
import stat
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from spamd.errors import ConfigError, SpamdError
from spamd.host.programs import run_program
from spamd.host.setup.steps import COPY, Step
from spamd.settings.building import hide_passwords
from spamd.settings.loading import SYSTEM_FILE, find_file, load
from spamd.settings.schema import Address, Settings, parse_address

ACCOUNT = "spamd"
SERVICE = "spamd-bayes"  # Debian's SpamAssassin owns spamd.service.
PACKAGED = f"/usr/bin/{SERVICE}"  # The command, from the Debian package.
RELOAD = f"systemctl reload {SERVICE}"
RELOAD_IF_RUNNING = f"{RELOAD} || true"
_SPAMC_LARGEST = 256 << 20
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1", "localhost": "127.0.0.1"}


class Installation(NamedTuple):
    settings: Settings
    config: str | None
    executable: str
    group: str  # Whose members may open the daemon's sockets.
    gid: int | None = None  # Its number, if it exists.

    @classmethod
    def find(cls, config: str | None) -> "Installation":
        settings, path, group, gid = load(config), find_file(config), ACCOUNT, None
        with suppress(KeyError):
            gid = grp.getgrnam(group).gr_gid
        with suppress(OSError, KeyError):
            group = grp.getgrgid(gid := os.stat(settings.socket_path).st_gid).gr_name
        script = Path(PACKAGED) if sys.prefix == f"/usr/lib/{SERVICE}" else Path(sys.executable).with_name("spamd")
        executable = str(script) if script.exists() else f"{sys.executable} -m spamd"
        return cls(settings, path and os.path.abspath(os.path.expanduser(path)), executable, group, gid)

    @property
    def has_password(self) -> bool:
        store = self.settings.store or ""
        return hide_passwords(store) != store

    @property
    def spamc_limit(self) -> int:
        return min(self.settings.max_message_bytes, _SPAMC_LARGEST)

    @property
    def spamc_address(self) -> Address | str:
        return self.listener("spamc") if self.settings.listen.spamc else plain(self.settings.socket_path)

    def command(self, words: str) -> str:
        chosen = f" --config {plain(self.config)}" if self.config and self.config != SYSTEM_FILE else ""
        return f"{self.executable} {words}{chosen}"

    def listener(self, name: str) -> Address | str:
        if not (text := getattr(self.settings.listen, name)):
            raise ConfigError(f"This hook needs listen.{name}, which is off. Give it an address, and restart spamd.")
        return destination(plain(text))

    def socket_steps(self, path: str) -> list[Step]:
        """Say so if other accounts could not reach a socket, even as members of its group."""
        if folder := closed_folder(path):
            problem = f"Other accounts cannot enter {folder}, so they cannot reach {path}."
        elif self.group == "root":
            problem = f"{path} belongs to the group root, which no mail server should join."
        else:
            return []
        return [Step(f"{problem} Apply `spamd setup systemd` first, then run this again.", by_hand=True)]

    def settings_step(self, note: str, wanted: dict[str, Any], *, reload: str = RELOAD) -> Step:
        """`wanted` has keys such as policy.shadow."""
        changes = " ".join(f"--set {shlex.quote(f'{key}={json.dumps(value)}')}" for key, value in wanted.items())
        nested: dict[str, Any] = {}
        for key, value in wanted.items():
            # A recipient's name may hold dots.
            *sections, name = re.findall(r"(?<=^policy[.]recipients[.]).+(?=[.])|[^.]+", key)
            reduce(lambda outer, section: outer.setdefault(section, {}), sections, nested)[name] = value
        file, commands = self.config or SYSTEM_FILE, [self.command(f"config {changes}")]
        if self.has_password:  # The copy holds the password too, and is easily forgotten.
            commands.insert(0, f"chmod go= {shlex.quote(file + COPY)}")
        if reload and not self.settings.feedback.server:
            commands.append(reload)
        return Step(note, commands, edits=[file], settings=nested)

    def directory_of(self, server: str) -> str | None:
        """None unless set-up has connected that server."""
        link = setup_folder(self.settings) / server
        return os.readlink(link) if link.is_symlink() else None

    def directory_step(self, server: str, directory: str | None) -> Step:
        folder = plain(str(setup_folder(self.settings)))
        if directory is None:
            return Step("Tell `spamd doctor` that this is on purpose.", [f"rm -f {folder}/{server}"])
        commands = [f"mkdir -p -m 755 {folder}", f"ln -sfn {directory} {folder}/{server}"]
        return Step("Tell `spamd doctor` and `spamd setup live` where to look.", commands)

    def trust_steps(self, servers: Collection[str], is_trusted: bool = True) -> list[Step]:
        """Add names to policy.authserv_ids, or take them out."""
        present = [name.lower() for name in self.settings.policy.authserv_ids]
        wanted = {*present, *servers} if is_trusted else set(present) - set(servers)
        if wanted == set(present):
            return []
        verb, reload = ("Believe", RELOAD) if is_trusted else ("Stop believing", RELOAD_IF_RUNNING)
        note = f"{verb} the DKIM, SPF and DMARC results of {', '.join(servers)}."
        return [self.settings_step(note, {"policy.authserv_ids": sorted(wanted)}, reload=reload)]


def setup_folder(settings: Settings) -> Path:
    """Holds a link to the settings' folder of each server that set-up has connected."""
    return Path(f"{settings.state_dir}-setup")


def trial_marker(settings: Settings) -> Path:
    """Exists during a trial, so that Exim and Dovecot know of it even while the daemon is down."""
    return setup_folder(settings) / "trial"


def deferral_marker(settings: Settings) -> Path:
    """Exists during a trial if Postfix is to defer mail while the daemon is down, once the trial has ended."""
    return setup_folder(settings) / "defer-once-live"


def milter_record(settings: Settings) -> Path:
    """Holds the milter's address as Postfix was given it, so that its entry is known after listen.milter changes."""
    return setup_folder(settings) / "milter"


def spool_folder(settings: Settings) -> Path:
    """Beside the state directory, which the accounts that write here cannot enter."""
    return Path(f"{settings.state_dir}-spool")


def destination(text: str) -> Address | str:
    """Where a client on this host finds a listener."""
    address = parse_address(text)
    if isinstance(address, Address):
        return Address(_LOOPBACK.get(address.host, address.host), address.port)
    return address


def read_text(path: str | Path) -> str:
    """Another program's file; nothing if it is absent or closed to this account."""
    try:
        return Path(path).read_text("utf-8-sig", "replace")
    except OSError:
        return ""


def plain(word: str) -> str:
    """Postfix, Exim, Dovecot and systemd each quote differently, so they are given nothing that needs quotes."""
    if not re.fullmatch(r"[\w@+=:./\[\]-]+", word):
        raise ConfigError(f"{word!r} cannot go in a mail server's settings. Use only letters, digits and . _ - /")
    return word


def closed_folder(path: str) -> Path | None:
    """The first folder on the way to `path` that only its owner may enter."""
    for folder in reversed(Path(path).parents):
        with suppress(OSError):
            if not folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH):
                return folder
    return None


def output_of(program: str, *arguments: str) -> str:
    """What a mail server's own tool prints; nothing if that server is absent or not set up."""
    with suppress(SpamdError):
        return run_program(program, *arguments).decode(errors="replace").strip()
    return ""
