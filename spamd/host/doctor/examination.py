"""Every check, in order."""

from collections.abc import Iterator

from spamd.errors import ConfigError, NotAllowed, SpamdError
from spamd.host.doctor import host_checks, model_checks, probes
from spamd.host.doctor.findings import Finding
from spamd.host.installation import SERVICE, Installation
from spamd.protocols.spamc.client import Client, NotRunning

_AS_ROOT = "Run `spamd doctor` as root."


def examine(config: str | None, postfix_directory: str) -> Iterator[Finding]:
    try:
        host = Installation.find(config)
    except ConfigError as error:
        remedy = "Correct the file. A running daemon keeps its old settings, but will not start again until then."
        yield Finding("fail", "config", str(error), remedy)
        return
    yield Finding("ok", "config", f"{host.config} is valid." if host.config else "No file, so the defaults apply.")
    for name, findings in {
        "permissions": host_checks.permissions(host),
        "daemon": _daemon(host),
        "relay": probes.relay(host.settings),
        "spool": host_checks.spool(host),
        "postfix": host_checks.mail_server(host.settings, postfix_directory),
    }.items():
        try:
            yield from findings
        except (PermissionError, NotAllowed) as error:
            yield Finding("fail", name, str(error), _AS_ROOT)
        except (OSError, SpamdError) as error:
            yield Finding("fail", name, str(error), f"Read the daemon's log: journalctl -u {SERVICE}")


def _daemon(host: Installation) -> Iterator[Finding]:
    settings = host.settings
    try:
        probes.ping(settings)
        status = Client(settings).call("status")
    except NotRunning:
        remedy = f"Run `systemctl start {SERVICE}` or `{host.command('serve')}`. If it stops again, its log says why."
        yield Finding("fail", "daemon", f"Nothing answers on {settings.socket_path}.", remedy)
        yield from probes.taken_addresses(settings)
        yield from model_checks.store(settings, is_running=False)
        return
    yield Finding("ok", "daemon", f"spamd {status['version']} is running.")
    yield from model_checks.store(settings, is_running=True)
    yield from probes.listeners(settings)
    yield from model_checks.training(status)
    yield from model_checks.users(settings)
