"""Run the daemon as a system service, with timers for the sweep and for reports that had to wait."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict, replace

from spamd.errors import ConfigError
from spamd.host.installation import ACCOUNT, RELOAD, SERVICE, Installation, plain, setup_folder, spool_folder
from spamd.host.setup.steps import File, Step, template
from spamd.settings.building import BadSetting
from spamd.settings.checking import resolve_server
from spamd.settings.loading import SYSTEM_FILE
from spamd.settings.schema import Address, Settings, parse_address

DIRECTORY = "/etc/systemd/system"
STATE_DIR, SOCKET = "/var/lib/spamd", "/run/spamd/spamd.sock"
_HIDDEN = ("/home", "/root", "/run/user")  # By ProtectHome.
_JOBS = [f"{SERVICE}-{job}.{kind}" for job in ("spool", "sweep") for kind in ("service", "timer")]
_UNITS = [f"{SERVICE}.service", *_JOBS]
_SPOOL_TIMER, _SWEEP_TIMER = f"{SERVICE}-spool.timer", f"{SERVICE}-sweep.timer"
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
            f"The service cannot see {path}, which is in a home directory. Install spamd in /opt/spamd with the "
            "system's Python, keep its settings in /etc/spamd, and run this again.",
            by_hand=True,
        )
        for path in (host.executable, host.config)
        if path and _is_hidden(path)
    ] or _python_steps(host)
    account = f"useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin {ACCOUNT}"
    found.append(Step("The daemon's own account and group.", [f"id {ACCOUNT} >/dev/null 2>&1 || {account}"]))
    if wanted:
        note = "Private state, and a socket that mail servers can reach."
        if "state_dir" in wanted and os.path.isdir(old_state):
            note += f" To keep the lessons in {old_state}, use `spamd backup` first and `spamd restore` afterwards."
        found.append(host.settings_step(note, wanted, reload=""))
    if host.settings.feedback.server:
        note = "No daemon runs here. These timers send it users' reports, and sweep the mailboxes each night."
        return [*found, _units_step(note, host, directory, _JOBS, []), *_sharing_secret(host)]
    folders, sandbox = _folders(host.settings)
    if folders:
        found.append(Step("Folders that systemd does not make.", folders))
    note = (
        "The service, a timer that sweeps the mailboxes each night, and one that teaches the reports kept while it "
        "is down. To use port 783, set listen.spamc to 127.0.0.1:783 and run this again."
    )
    return [
        *found,
        _units_step(note, host, directory, _UNITS, sandbox),
        Step("Next: `spamd setup dovecot`, then `spamd setup postfix` or `spamd setup exim`."),
    ]


def _units_step(note: str, host: Installation, directory: str, names: list[str], sandbox: list[str]) -> Step:
    values = {
        "service": SERVICE,
        "account": ACCOUNT,
        "serve": host.command("serve"),
        "flush": host.command("spool"),
        "sweep": host.command("sweep"),
        "setup": plain(str(setup_folder(host.settings))),
        "network": "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6" if host.settings.feedback.server else _NO_NETWORK,
        "spool": plain(str(spool_folder(host.settings))),
        "folders": "\n".join(sandbox),
        "capabilities": "CAP_NET_BIND_SERVICE" if _has_low_port(host.settings) else "",
        "sandbox": template("sandbox").strip(),
    }
    wanted = [name.removesuffix(".service") for name in names if name.endswith(".timer") or name not in _JOBS]
    if _is_sweep_switched_off(directory):
        wanted.remove(_SWEEP_TIMER)
        note += f" The sweep was switched off, and stays off until `systemctl enable --now {_SWEEP_TIMER}`."
    started = " ".join(wanted)
    return Step(
        note,
        ["systemctl daemon-reload", f"systemctl enable {started}", f"systemctl restart {started}"],
        [File(f"{directory}/{name}", template(name, **values)) for name in names],
    )


def _is_sweep_switched_off(directory: str) -> bool:
    """Set-up enables the timers that it installs together, so one left behind is the administrator's choice."""
    enabled = {link.name for link in Path(directory).glob("timers.target.wants/*")}
    return Path(directory, _SWEEP_TIMER).exists() and _SPOOL_TIMER in enabled and _SWEEP_TIMER not in enabled


def removal(host: Installation, directory: str) -> list[Step]:
    return [
        Step(
            "Stop and remove the service. Disconnect the mail servers first, each with its own `spamd setup NAME "
            f"--remove`. The settings, the account and what was learned, in {host.settings.state_dir}, all stay.",
            [
                *(f"[ ! -e {directory}/{name} ] || systemctl disable --now {name}" for name in reversed(_UNITS)),
                *(f"rm -f {directory}/{name}" for name in _UNITS),
                "systemctl daemon-reload",
            ],
        )
    ]


def _python_steps(host: Installation) -> list[Step]:
    python = os.path.realpath(sys.executable)
    if not (host.executable.startswith(sys.prefix) and _is_hidden(python)):
        return []
    note = f"The service cannot see {python}, which is in a home directory. Reinstall with the system's Python."
    return [Step(note, by_hand=True)]


def _is_hidden(path: str) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in _HIDDEN)


def _real(folder: str) -> str:
    """/var/run and /var/lock are links into /run."""
    real = os.path.realpath(folder)
    return real if Path(real).is_relative_to("/run") else os.path.normpath(folder)


def _is_our_run_folder(folder: str) -> bool:
    top = Path(*Path(folder).parts[:3])
    with suppress(OSError, KeyError):
        if top.owner() == ACCOUNT:
            return True
    return top.name.startswith("spamd")


def _addresses(settings: Settings) -> list[Address | str]:
    return [parse_address(text) for text in (settings.socket_path, *asdict(settings.listen).values()) if text]


def _has_low_port(settings: Settings) -> bool:
    return any(isinstance(address, Address) and address.port < 1024 for address in _addresses(settings))


def _folders(settings: Settings) -> tuple[list[str], list[str]]:
    """The commands and the unit's lines that give the daemon somewhere to write."""
    commands, lines = [], []
    sockets, state = (
        [address for address in _addresses(settings) if isinstance(address, str)],
        _real(settings.state_dir),
    )
    for folder, mode in ({_real(os.path.dirname(path)): "0755" for path in sockets} | {state: "0700"}).items():
        kind, base = ("State", "/var/lib/") if folder == state else ("Runtime", "/run/")
        if Path(folder).is_relative_to("/run") and (folder == state or not _is_our_run_folder(folder)):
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
