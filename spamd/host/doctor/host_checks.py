"""Checks of spamd's own files, which need no daemon."""

import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from spamd.host import spool as spooling
from spamd.host.doctor import Finding
from spamd.host.installation import SERVICE, Installation, closed_folder, spool_folder
from spamd.wording import count_of, moment

_OVERDUE_SECONDS = 300


def permissions(host: Installation) -> Iterator[Finding]:
    state = Path(host.settings.state_dir)
    if host.settings.feedback.server:  # The state is on the daemon's host.
        yield from _config_faults(host, 0)
        return
    if not state.is_dir():
        remedy = "Start the daemon, which makes it, or give the --config that the daemon uses."
        yield Finding("warn", "permissions", f"{state} does not exist.", remedy)
        return
    faults = [*_state_faults(state), *_socket_faults(host), *_config_faults(host, state.stat().st_uid)]
    yield from faults or [Finding("ok", "permissions", f"The store and the token in {state} are private.")]


def _state_faults(state: Path) -> Iterator[Finding]:
    folder = state.stat()
    if folder.st_mode & 0o022:
        yield Finding("fail", "permissions", f"Other accounts can write in {state}.", f"chmod go-w {state}")
    for path in sorted(state.iterdir()):
        try:
            found = path.lstat()
        except FileNotFoundError:  # A snapshot's draft.
            continue
        if stat.S_ISREG(found.st_mode) and found.st_mode & 0o077:
            text = f"{path} is open to other accounts, and the state is as private as mail."
            yield Finding("fail", "permissions", text, f"chmod 600 {path}")
        if stat.S_ISREG(found.st_mode) and found.st_uid != folder.st_uid:
            text = f"{path} does not belong to the owner of its folder, so the daemon may be unable to open it."
            yield Finding("fail", "permissions", text, f"chown --reference={state} {path}")


def _socket_faults(host: Installation) -> Iterator[Finding]:
    socket, spool = Path(host.settings.socket_path), spool_folder(host.settings)
    if not socket.exists():
        return
    if socket.stat().st_mode & stat.S_IWOTH:
        yield Finding("warn", "permissions", f"Every account can teach through {socket}.", f"chmod 660 {socket}")
    if not spool.exists():  # Dovecot is not set up.
        return
    if folder := closed_folder(str(socket)):
        text = f"Dovecot cannot enter {folder} to reach the socket."
        yield Finding("fail", "permissions", text, "Set `socket` to a path under /run: see `spamd setup systemd`.")
    if (stat.S_IMODE(spool.stat().st_mode), spool.stat().st_gid) != (0o1730, socket.stat().st_gid):
        text = f"{spool} must have mode 1730 and the socket's group, or reports can be lost."
        yield Finding("fail", "permissions", text, f"install -d -m 1730 -g {host.group} {spool}")


def _config_faults(host: Installation, owner: int) -> Iterator[Finding]:
    if not host.config:
        return
    mode = os.stat(host.config).st_mode
    if mode & stat.S_IWOTH:
        yield Finding("fail", "permissions", f"Every account can change {host.config}.", f"chmod o-w {host.config}")
    if mode & 0o044 and host.has_password:
        text = f"{host.config} holds a database password, and other accounts can read it."
        yield Finding("fail", "permissions", text, f"chown {owner} {host.config} && chmod 600 {host.config}")


def spool(host: Installation) -> Iterator[Finding]:
    if not spool_folder(host.settings).exists():
        return
    findings = [finding for queue in spooling.queues(host.settings).values() for finding in _waiting(host, queue)]
    if stray := next((entry for entry in spooling.entries(host.settings) if not spooling.is_queue(entry)), None):
        text = f"{stray} is not the private folder of the account that it names."
        findings.append(Finding("warn", "spool", text, f"`{host.command('spool')}` removes it."))
    yield from findings or [Finding("ok", "spool", "No report from Dovecot is waiting.")]


def _waiting(host: Installation, queue: list[Path]) -> Iterator[Finding]:
    if reports := spooling.reports(queue):
        is_overdue = spooling.age(reports[0]) > _OVERDUE_SECONDS
        since = moment(time.time() - spooling.age(reports[0]))
        yield Finding(
            "fail" if is_overdue else "warn",
            "spool",
            f"{queue[0]} holds {count_of(len(reports), 'report')}, the oldest from {since}.",
            f"`{host.command('spool')}` teaches them, or says why not. Check that {SERVICE}-spool.timer is running.",
        )
