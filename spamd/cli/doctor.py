"""`spamd doctor`."""

import os
from collections.abc import Iterator

import click

from spamd.cli.client import Client, NotRunning
from spamd.cli.options import config_option, json_option
from spamd.cli.output import print_json, printable
from spamd.cli.site import host_checks, model_checks, postfix, probes
from spamd.cli.site.findings import Finding
from spamd.cli.site.installation import SERVICE, Installation
from spamd.errors import ConfigError, NotAllowed, SpamdError

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
_AS_ROOT = "Run `spamd doctor` as root."


@click.command()
@click.option("--postfix-directory", metavar="DIR", default=postfix.DIRECTORY, show_default=True, help="Has main.cf.")
@config_option
@json_option
def command(postfix_directory: str, config: str | None, as_json: bool) -> None:
    """Check the settings, permissions, store, listeners, next hop and training, and give a remedy for each fault.

    It delivers no mail and teaches nothing. It exits 69 if a check fails; warnings alone exit 0.
    """
    findings = []
    for finding in _examine(config, postfix_directory):
        findings.append(finding)
        if not as_json:
            _show(finding)
    is_well = all(finding.level != "fail" for finding in findings)
    if as_json:
        print_json({"ok": is_well, "findings": findings})
    if not is_well:
        raise click.exceptions.Exit(os.EX_UNAVAILABLE)


def _show(finding: Finding) -> None:
    level = click.style(f"{finding.level:4}", fg=_COLOURS[finding.level])
    click.echo(f"{level}  {finding.check:13}  {printable(finding.text)}")
    if finding.remedy:
        click.echo(f"{'':21}Remedy: {printable(finding.remedy)}")


def _examine(config: str | None, postfix_directory: str) -> Iterator[Finding]:
    try:
        site = Installation.find(config)
    except ConfigError as error:
        remedy = "Correct the file. A running daemon keeps its old settings, but will not start again until then."
        yield Finding("fail", "config", str(error), remedy)
        return
    yield Finding("ok", "config", f"{site.config} is valid." if site.config else "No file, so the defaults apply.")
    for name, findings in {
        "permissions": host_checks.permissions(site),
        "daemon": _daemon(site),
        "relay": probes.relay(site.settings),
        "spool": host_checks.spool(site),
        "postfix": host_checks.mail_server(site.settings, postfix_directory),
    }.items():
        try:
            yield from findings
        except (PermissionError, NotAllowed) as error:
            yield Finding("fail", name, str(error), _AS_ROOT)
        except (OSError, SpamdError) as error:
            yield Finding("fail", name, str(error), f"Read the daemon's log: journalctl -u {SERVICE}")


def _daemon(site: Installation) -> Iterator[Finding]:
    settings = site.settings
    try:
        probes.ping(settings)
        status = Client(settings).call("status")
    except NotRunning:
        remedy = f"Run `systemctl start {SERVICE}` or `{site.command('serve')}`. If it stops again, its log says why."
        yield Finding("fail", "daemon", f"Nothing answers on {settings.socket_path}.", remedy)
        yield from probes.taken_addresses(settings)
        yield from model_checks.store(settings, is_running=False)
        return
    yield Finding("ok", "daemon", f"spamd {status['version']} is running.")
    yield from model_checks.store(settings, is_running=True)
    yield from probes.listeners(settings)
    yield from model_checks.training(status)
    yield from model_checks.users(settings)
