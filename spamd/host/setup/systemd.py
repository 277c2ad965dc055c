"""Run the daemon as a system service, with timers for the jobs around it."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from spamd.errors import ConfigError
from spamd.host.installation import ACCOUNT, RELOAD, SERVICE, Installation, plain, read_text, setup_folder, spool_folder
from spamd.host.setup.steps import File, Step, template
from spamd.settings.building import BadSetting
from spamd.settings.checking import resolve_server
from spamd.settings.loading import SYSTEM_FILE
from spamd.settings.schema import Address, Settings, parse_address

DIRECTORY = "/etc/systemd/system"
STATE_DIR, SOCKET = "/var/lib/spamd", "/run/spamd/spamd.sock"
_HIDDEN = ("/home", "/root", "/run/user")  # By ProtectHome.
_PACKAGED = "/lib/systemd/system"
_JOBS = ("spool", "sweep", "watch", "backup", "monthly", "summary")  # Each has a service and a timer.
_REMOTE_JOBS = _JOBS[:3]  # For a Dovecot host with no daemon.
_COMMANDS = ("serve", "config", "doctor", "release", *_JOBS)  # Each is @RUN_NAME@ in a template.
_OTHERS = (f"{SERVICE}.service", f"{SERVICE}-release.socket", f"{SERVICE}-release@.service")
_SUMMARY = f"{SERVICE}-summary.timer"  # Off until the administrator enables it.
_REREAD = "systemctl daemon-reload"
_NO_NETWORK = "RestrictAddressFamilies=AF_UNIX\nIPAddressDeny=any\nPrivateNetwork=yes"


def steps(host: Installation, directory: str) -> list[Step]:
    wanted, old_state = {}, host.settings.state_dir
    if old_state == os.path.expanduser(Settings().state_dir) or _is_hidden(old_state):
        wanted["state_dir"] = STATE_DIR
    if not host.settings.socket or _is_hidden(host.settings.socket):
        wanted["socket"] = SOCKET
    host = host._replace(settings=replace(host.settings, **wanted))
    found = [
        Step(
            f"The service cannot see {path}, which is in a home directory. Install spamd from its package, or "
            "in /opt/spamd with the system's Python. Keep its settings in /etc/spamd, and run this again.",
            by_hand=True,
        )
        for path in (host.executable, os.path.realpath(sys.executable), host.config)
        if path and _is_hidden(path)
    ][:1]
    account = f"useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin {ACCOUNT}"
    found.append(Step("The daemon's own account and group.", [f"id {ACCOUNT} >/dev/null 2>&1 || {account}"]))
    if wanted:
        note = "Private state, and a socket that mail servers can reach."
        if "state_dir" in wanted and os.path.isdir(old_state):
            note += f" To keep the lessons in {old_state}, use `spamd backup` first and `spamd restore` afterwards."
        found.append(host.settings_step(note, wanted, reload=""))
    if host.settings.feedback.server:
        return [*found, _units_step(host, directory), *_sharing_secret(host)]
    if folders := _folders(host.settings)[0]:
        found.append(Step("Folders that systemd does not make.", folders))
    following = Step("Next: `spamd setup dovecot`, then `spamd setup postfix` or `spamd setup exim`.")
    return [*found, _units_step(host, directory), following]


def _names(jobs: Sequence[str]) -> list[str]:
    return [f"{SERVICE}-{job}.{kind}" for job in jobs for kind in ("service", "timer")]


def units(host: Installation) -> dict[str, str]:
    """The text of each unit that this host needs, by name."""
    is_remote = bool(host.settings.feedback.server)
    has_low_port = any(isinstance(each, Address) and each.port < 1024 for each in _addresses(host.settings))
    values = {f"run_{name}": host.command(name) for name in _COMMANDS} | {
        "service": SERVICE,
        "account": ACCOUNT,
        "setup": plain(str(setup_folder(host.settings))),
        "network": "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6" if is_remote else _NO_NETWORK,
        "release": plain(host.settings.release_path),
        "spool": plain(str(spool_folder(host.settings))),
        "folders": "" if is_remote else "\n".join(_folders(host.settings)[1]),
        "capabilities": "CAP_NET_BIND_SERVICE" if has_low_port else "",
        "sandbox": template("sandbox").strip(),
    }
    names = _names(_REMOTE_JOBS) if is_remote else [*_OTHERS, *_names(_JOBS)]
    return {name: template(name, **values) for name in names}


def _units_step(host: Installation, directory: str) -> Step:
    wanted, installed = units(host), _installed(directory)
    # The package's own unit is used wherever it will do, so that an upgrade brings the next one.
    own = {name: text for name, text in wanted.items() if not read_text(f"{_PACKAGED}/{name}").endswith(text)}
    # Timers are enabled together, so one that is left behind is the administrator's choice.
    enabled = {link.name for link in Path(directory).glob("timers.target.wants/*")}
    timers = [name for name in installed if name.endswith(".timer")]
    off = [name for name in timers if name not in enabled] if f"{SERVICE}-spool.timer" in enabled else []
    off += [] if _SUMMARY in (*enabled, *off) else [_SUMMARY]
    started = " ".join(name.removesuffix(".service") for name in _switched(wanted) if name not in off)
    note = "The units, unless the package has the same ones. To use port 783, set listen.spamc and run this again."
    note += "".join(f" {name} is switched off, and stays off until you enable it." for name in off if name in wanted)
    commands = [
        *(f"systemctl disable --now {name}" for name in _switched(installed) if name not in wanted),
        *(f"rm -f {directory}/{name}" for name in installed if name not in own and Path(directory, name).exists()),
        f"mkdir -p -m 755 {setup_folder(host.settings)}",
        _REREAD,
        f"systemctl enable {started}",
        f"systemctl restart {started}",
    ]
    return Step(note, commands, [File(f"{directory}/{name}", text) for name, text in own.items()])


def _installed(directory: str) -> list[str]:
    names = [*_names(_JOBS), *reversed(_OTHERS)]
    return [name for name in names if Path(directory, name).exists() or Path(_PACKAGED, name).exists()]


def _switched(names: Iterable[str]) -> list[str]:
    """Those that are enabled and disabled. They start the rest."""
    return [name for name in names if name.endswith((".timer", ".socket")) or name == f"{SERVICE}.service"]


def removal(host: Installation, directory: str) -> list[Step]:
    note = (
        "Stop and remove the service. Disconnect the mail servers first, each with its own `spamd setup NAME "
        f"--remove`. The settings, the account and what was learned, in {host.settings.state_dir}, all stay."
    )
    installed = _installed(directory)
    stopping = [f"systemctl disable --now {name}" for name in _switched(installed)]
    return [Step(note, [*stopping, *(f"rm -f {directory}/{name}" for name in installed), _REREAD])]


def _is_hidden(path: str) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in _HIDDEN)


def _real(folder: str) -> str:
    """/var/run and /var/lock are links into /run."""
    real = os.path.realpath(folder)
    return real if Path(real).is_relative_to("/run") else os.path.normpath(folder)


def _addresses(settings: Settings) -> list[Address | str]:
    return [parse_address(text) for text in (settings.socket_path, *asdict(settings.listen).values()) if text]


def _folders(settings: Settings) -> tuple[list[str], list[str]]:
    """The commands and the unit's lines that give the daemon somewhere to write."""
    commands, lines = [], []
    sockets = [address for address in _addresses(settings) if isinstance(address, str)]
    state = _real(settings.state_dir)
    for folder, mode in ({_real(os.path.dirname(path)): "0755" for path in sockets} | {state: "0700"}).items():
        kind, base = ("State", "/var/lib/") if folder == state else ("Runtime", "/run/")
        if Path(folder).is_relative_to("/run") and (folder == state or not folder.startswith("/run/spamd")):
            raise ConfigError(
                f"spamd cannot use {folder}. A reboot empties /run, and the service would take over or delete a folder "
                f"there that may be another program's. Put sockets in /run/spamd, and state_dir in {STATE_DIR}."
            )
        if plain(folder).startswith(base):
            lines += [f"{kind}Directory={folder.removeprefix(base)}", f"{kind}DirectoryMode={mode}"]
        else:
            lines.append(f"ReadWritePaths={folder}")
            if folder == state:
                commands += [f"install -d -m {mode} {folder}", f"chown -R {ACCOUNT}: {folder}"]
            else:  # One that exists may be another program's.
                commands.append(f"[ -d {folder} ] || install -d -m {mode} -o {ACCOUNT} -g {ACCOUNT} {folder}")
    return commands, lines


def remote_steps(host: Installation, server: str) -> tuple[Installation, list[Step]]:
    """The first steps on a host that has Dovecot but no daemon, and the installation as it is after them."""
    folder = os.path.dirname(host.config or SYSTEM_FILE)
    secret = plain(host.settings.feedback.secret_file or f"{folder}/feedback-secret")
    feedback = replace(host.settings.feedback, server=server, secret_file=secret)
    try:
        resolve_server(feedback, folder)
    except BadSetting as error:
        raise ConfigError(str(error)) from None
    host = host._replace(settings=replace(host.settings, feedback=feedback))
    # With no daemon here, any account could take spamc's port, and Dovecot's hook would send it mail.
    wanted = {"feedback.server": server, "feedback.secret_file": secret, "listen.spamc": None}
    making = f"[ -s {secret} ] || (umask 077 && head -c 32 /dev/urandom | base64 >{secret})"
    return host, [host.settings_step("Where the daemon is.", wanted), Step("The secret, for root alone.", [making])]


def _sharing_secret(host: Installation) -> list[Step]:
    there = f"{os.path.dirname(SYSTEM_FILE)}/feedback-secret"
    note = (
        f"Copy {host.settings.feedback.secret_file} to the daemon's host, and run this there. "
        f"Its listen.http must be reachable from here as {host.settings.feedback.server}.\n"
        f"  install -m 640 -g {ACCOUNT} feedback-secret {there}\n"
        f"  spamd config --set feedback.secret_file={there}\n"
        f"  {RELOAD}"
    )
    return [Step(note, by_hand=True), Step("Next, on this host: `spamd setup dovecot`.")]
