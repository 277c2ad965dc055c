"""Where this installation keeps things, and the steps that every mail server's set-up shares."""

import grp
import os
import re
import stat
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from spamd.errors import ConfigError
from spamd.host.setup.steps import File, Step
from spamd.settings.loading import SYSTEM_FILE, find_file, load
from spamd.settings.schema import Address, Settings, parse_address

ACCOUNT = "spamd"
SERVICE = "spamd-bayes"  # Debian's SpamAssassin owns spamd.service.
_SPAMC_LARGEST = 256 << 20
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1", "localhost": "127.0.0.1"}


class Installation(NamedTuple):
    settings: Settings
    config: str | None
    executable: str
    group: str  # Whose members may open the daemon's sockets.

    @classmethod
    def find(cls, config: str | None) -> "Installation":
        settings, path, group = load(config), find_file(config), ACCOUNT
        with suppress(OSError, KeyError):
            group = grp.getgrgid(os.stat(settings.socket_path).st_gid).gr_name
        script = Path(sys.executable).with_name("spamd")
        executable = str(script) if script.exists() else f"{sys.executable} -m spamd"
        return cls(settings, path and os.path.abspath(os.path.expanduser(path)), executable, group)

    @property
    def spamc_limit(self) -> int:
        return min(self.settings.max_message_bytes, _SPAMC_LARGEST)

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

    def settings_step(self, note: str, wanted: dict[str, Any]) -> Step:
        """Add to spamd's file only where appending is enough, so that its comments and its other keys stay."""
        path, lines = self.config or SYSTEM_FILE, yaml.safe_dump(wanted, sort_keys=False)
        if not os.path.exists(path):
            return Step(note, files=[File(path, lines)], settings=wanted)
        text = Path(path).read_bytes()
        present = yaml.safe_load(text) or {}
        with suppress(yaml.YAMLError):
            if not present.keys() & wanted and yaml.safe_load(text + f"\n{lines}".encode()) == present | wanted:
                return Step(note, files=[File(path, f"\n{lines}", append=True)], settings=wanted)
        return Step(f"{note} Merge this into {path}:\n{textwrap.indent(lines, '  ')}", settings=wanted, by_hand=True)

    def closing_steps(self) -> list[Step]:
        return [
            Step(
                "In scripts, procmail and maildrop, lift spamc's 512 kB limit, or larger mail goes unscanned:\n"
                f"  spamc -U {self.settings.socket_path} -s {self.spamc_limit}"
            ),
            Step(
                f"Check the result:\n  {self.command('doctor')}\n"
                "Nothing is called spam until spamd knows both kinds of mail, and users mostly report spam. "
                "So teach it a Junk folder, and above all a first batch of ham (an mbox, a Maildir or a folder):\n"
                f"  {self.command('learn spam')} /path/to/Maildir/.Junk\n"
                f"  {self.command('learn ham')} /path/to/Maildir/cur"
            ),
        ]


def spool_folder(settings: Settings) -> Path:
    """Beside the state directory, which the accounts that write here cannot enter."""
    return Path(f"{settings.state_dir}-spool")


def destination(text: str) -> Address | str:
    """Where a client on this host finds a listener."""
    address = parse_address(text)
    if isinstance(address, Address):
        return Address(_LOOPBACK.get(address.host, address.host), address.port)
    return address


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


def ask(program: str, *arguments: str) -> str:
    """What a mail server's own tool prints; nothing if that server is absent or not set up."""
    search = {"PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/usr/local/sbin"}
    try:
        return subprocess.check_output(
            [program, *arguments], env=os.environ | search, stderr=subprocess.DEVNULL, errors="replace", timeout=30
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return ""
