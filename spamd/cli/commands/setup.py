"""`spamd setup`."""

import os
import sys
from collections.abc import Callable
from typing import Any

import click

from spamd.cli.options import Verbs, config_and_json
from spamd.cli.output import print_json, warn
from spamd.host.installation import Installation, plain
from spamd.host.setup import dovecot, exim, prometheus, systemd, trial
from spamd.host.setup.postfix import config as postfix
from spamd.host.setup.postfix import hooks, neighbours, removal
from spamd.host.setup.servers import Servers
from spamd.host.setup.steps import Step, script

_OPENING = "Nothing has been changed. Read this, then paste it into a root shell or pipe it to `sudo sh -e`."
_when_down_option = click.option(
    "--when-down",
    type=click.Choice(["accept", "defer"]),
    help="While spamd is down, deliver mail unscanned, or have senders try again. Default: as before, or accept.",
)


@click.group(cls=Verbs)
def setup_command() -> None:
    """Print the lines and files that connect this installation to a mail server. Changes nothing."""


def _show(steps: list[Step], as_json: bool) -> None:
    if as_json:
        print_json({"steps": steps})
        return
    print(script([Step(_OPENING), *steps]))
    if not sys.stdout.isatty():  # A shell would skip the comments in silence.
        for step in steps:
            if step.by_hand:
                warn(step.note)


def _peer(name: str, usual: str) -> Callable[[Callable[..., list[Step]]], click.Command]:
    def register(plan: Callable[..., list[Step]]) -> click.Command:
        @setup_command.command(name, help=plan.__doc__)
        @click.option(
            "--directory",
            type=click.Path(file_okay=False),
            help=f"Its settings' folder. Default: as before, or {usual}.",
        )
        @click.option("--remove", is_flag=True, help="Print the steps that put it back as it was.")
        @config_and_json
        def show(directory: str | None, remove: bool, config: str | None, as_json: bool, **choices: Any) -> None:
            host = Installation.find(config)
            directory = plain(os.path.abspath(directory or host.directory_of(name) or usual))
            steps = plan(host, directory, remove, **choices)
            if name in Servers._fields:
                steps.insert(0, host.directory_step(name, None if remove else directory))
            _show(steps, as_json)

        return show

    return register


def _sweep_steps(host: Installation, beside: str) -> list[Step]:
    """A trial is of use only once there is a model. `setup dovecot` has swept already."""
    is_wanted = host.settings.policy.shadow and not host.directory_of("dovecot")
    return trial.sweep_steps(host, os.path.join(os.path.dirname(beside), "dovecot")) if is_wanted else []


@_when_down_option
@click.option(
    "--hook", type=click.Choice(hooks.HOOKS), help="Default: as before, or milter unless listen.smtp or lmtp is on."
)
@_peer("postfix", postfix.DIRECTORY)
def _postfix(host: Installation, directory: str, remove: bool, hook: str | None, when_down: str | None) -> list[Step]:
    """Scan Postfix's mail. The hook is the milter, or an SMTP or LMTP filter."""
    config = postfix.PostfixConfig(directory)
    if remove:
        return removal.steps(host, config)
    others = neighbours.other_filters(config, host.settings)
    host, opening = trial.first_steps(host, others, is_connected=bool(config.hooks(host.settings)))
    return [
        *opening,
        *_sweep_steps(host, directory),
        *hooks.steps(host, config, hook, when_down),
        *trial.last_steps(host),
    ]


@_when_down_option
@_peer("exim", exim.DIRECTORY)
def _exim(host: Installation, directory: str, remove: bool, when_down: str | None) -> list[Step]:
    """Scan Exim's mail in its DATA ACL."""
    config = exim.EximConfig(directory)
    if remove:
        return exim.removal(host, config)
    host, opening = trial.first_steps(host, config.other_filters(), is_connected=config.is_connected)
    hooking = exim.steps(host, config, when_down or config.when_down)
    return [*opening, *_sweep_steps(host, directory), *hooking, *trial.last_steps(host)]


@click.option("--domain", "domains", metavar="NAME", multiple=True, help="Default: Postfix's mydestination.")
@click.option("--account", "accounts", metavar="NAME", multiple=True, help="Default: Dovecot's mail_uid, or vmail.")
@click.option("--version", type=click.Choice(dovecot.VERSIONS), help="Default: the one installed.")
@_peer("dovecot", dovecot.DIRECTORY)
def _dovecot(
    host: Installation, directory: str, remove: bool, version: str | None, accounts: list[str], domains: list[str]
) -> list[Step]:
    """File spam into Junk, and learn from users. Moving mail into or out of Junk teaches."""
    servers = Servers.find(host, dovecot=directory)
    if remove:
        return dovecot.removal(servers.dovecot)
    users = dovecot.user_steps(
        host, accounts or servers.dovecot.mail_accounts(), domains or servers.postfix.local_domains()
    )
    version = version or dovecot.installed_version()
    if host.settings.feedback.server:  # A trial is the daemon's affair, on its own host.
        return [*users, *trial.sweep_steps(host, directory), *dovecot.steps(host, servers.dovecot, version)]
    is_connected = servers.dovecot.is_connected or servers.has_hook(host.settings)
    # Until a mail server is connected, only another filter's flag can reach these scripts.
    host, opening = trial.first_steps(
        host, servers.other_filters(host.settings), is_connected=is_connected, needs_model=False
    )
    return [
        *users,
        *opening,
        *trial.sweep_steps(host, directory),
        *dovecot.steps(host, servers.dovecot, version),
        *trial.last_steps(host),
    ]


@click.option("--server", metavar="URL", help="For a Dovecot host with no daemon: the daemon's HTTP port elsewhere.")
@_peer("systemd", systemd.DIRECTORY)
def _systemd(host: Installation, directory: str, remove: bool, server: str | None) -> list[Step]:
    """Run the daemon as a hardened service. Start with this one."""
    if remove:
        return systemd.removal(host, directory)
    host, opening = systemd.remote_steps(host, server) if server else (host, [])
    return [*opening, *systemd.steps(host, directory)]


@_peer("prometheus", prometheus.DIRECTORY)
def _prometheus(host: Installation, directory: str, remove: bool) -> list[Step]:
    """Write out the alert rules and Grafana's dashboard."""
    return prometheus.removal(directory) if remove else prometheus.steps(host, directory)


@setup_command.command("live")
@click.argument("names", metavar="[DOMAIN]...", nargs=-1)
@config_and_json
def _live(names: tuple[str, ...], config: str | None, as_json: bool) -> None:
    """End a trial, for the whole site or for some domains or users. The old filter keeps running."""
    host = Installation.find(config)
    _show(trial.live(host, Servers.find(host), names), as_json)
