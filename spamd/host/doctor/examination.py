"""Every check, in order."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import spamd
from spamd.errors import ConfigError, NotAllowed, SpamdError
from spamd.host.doctor import Finding, dovecot_checks, host_checks, model_checks, probes, server_checks
from spamd.host.installation import SERVICE, Installation, output_of
from spamd.host.setup.servers import Servers
from spamd.protocols.client import Client, NotRunning

_AS_ROOT = "Run `spamd doctor` as root."


def examine(config: str | None, directories: Mapping[str, str | None]) -> Iterator[Finding]:
    for check, unit in {"daemon": SERVICE, "backup": f"{SERVICE}-backup"}.items():
        if output_of("systemctl", "is-failed", unit):
            remedy = f"`journalctl -u {unit}` says why. Mend that, and run `systemctl start {unit}`."
            yield Finding("fail", check, f"{unit}.service has failed.", remedy, urgent=True)
    try:
        host = Installation.find(config)
    except ConfigError as error:
        remedy = "Correct the file. A running daemon keeps its old settings, but will not start again until then."
        yield Finding("fail", "config", str(error), remedy)
        return
    yield Finding("ok", "config", f"{host.config} is valid." if host.config else "No file, so the defaults apply.")
    servers = Servers.find(host, **directories)
    for name, findings in {
        "permissions": host_checks.permissions(host),
        "daemon": model_checks.remote_daemon(host) if host.settings.feedback.server else _daemon(host, servers),
        "relay": probes.relay(host.settings),
        "spool": host_checks.spool(host),
        "postfix": server_checks.postfix_hook(host, servers.postfix),
        "exim": server_checks.exim_hook(host, servers.exim),
        "dovecot": dovecot_checks.check(host, servers),
        "dkim": server_checks.dkim_results(host, servers.postfix),
        "trial": server_checks.trial(host, servers),
    }.items():
        try:
            yield from findings
        except (PermissionError, NotAllowed) as error:
            yield Finding("fail", name, str(error), _AS_ROOT)
        except (OSError, SpamdError) as error:
            yield Finding("fail", name, str(error), f"Read the daemon's log: journalctl -u {SERVICE}")


def _installed_at() -> float:
    """The daemon makes its socket as it starts, so a later time means that it runs older code."""
    return max(path.stat().st_ctime for path in Path(spamd.__file__).parent.rglob("*.py"))


def _daemon(host: Installation, servers: Servers) -> Iterator[Finding]:
    settings = host.settings
    try:
        probes.ping(settings)
        status = Client(settings).call("status")
    except NotRunning:
        remedy = f"Run `systemctl start {SERVICE}` or `{host.command('serve')}`. If it stops again, its log says why."
        yield Finding("fail", "daemon", f"Nothing answers on {settings.socket_path}.", remedy, urgent=True)
        yield from probes.taken_addresses(settings)
        yield from model_checks.store(settings, is_running=False)
        return
    if status["version"] != spamd.__version__ or _installed_at() > Path(settings.socket_path).stat().st_mtime:
        text = f"The daemon ({status['version']}) has not been restarted since spamd {spamd.__version__} was installed."
        yield Finding(
            "fail", "daemon", text, f"Run `systemctl restart {SERVICE}`, and see the changelog's upgrade steps."
        )
        return
    yield Finding("ok", "daemon", f"spamd {status['version']} is running.")
    yield from model_checks.store(settings, is_running=True)
    yield from probes.listeners(settings)
    yield from dovecot_checks.hooks(host, servers.dovecot)
    yield from model_checks.training(status)
    yield from model_checks.last_sweep(host, status, has_dovecot=servers.dovecot.is_connected)
    yield from model_checks.users(settings)
