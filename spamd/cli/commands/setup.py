"""`spamd setup`."""

import os
import sys
from collections.abc import Callable
from typing import Any

import click

from spamd.cli.options import config_option, json_option
from spamd.cli.output import print_json, warn
from spamd.host.installation import Installation, plain
from spamd.host.setup import dovecot, exim, postfix, systemd
from spamd.host.setup.steps import Step, script

_OPENING = "Nothing has been changed. Read this, then paste it into a root shell or pipe it to `sudo sh -e`."
_when_down_option = click.option(
    "--when-down",
    type=click.Choice(["accept", "defer"]),
    default="accept",
    show_default=True,
    help="While spamd is down, deliver mail unscanned, or have senders try again.",
)


@click.group()
def command() -> None:
    """Print the lines and files that connect this installation to a mail server. Changes nothing."""


def _peer(name: str, directory: str) -> Callable[[Callable[..., list[Step]]], click.Command]:
    def register(plan: Callable[..., list[Step]]) -> click.Command:
        @command.command(name, help=plan.__doc__)
        @click.option("--directory", metavar="DIR", default=directory, show_default=True, help="Its settings' folder.")
        @config_option
        @json_option
        def show(directory: str, config: str | None, as_json: bool, **choices: Any) -> None:
            steps = plan(Installation.find(config), plain(os.path.abspath(directory)), **choices)
            if as_json:
                print_json({"steps": steps})
                return
            print(script([Step(_OPENING), *steps]))
            if not sys.stdout.isatty():  # A shell would skip the comments in silence.
                for step in steps:
                    if step.by_hand:
                        warn(step.note)

        return show

    return register


@_when_down_option
@click.option("--hook", type=click.Choice(postfix.HOOKS), help="Default: milter, unless listen.smtp or lmtp is on.")
@_peer("postfix", postfix.DIRECTORY)
def _postfix(host: Installation, directory: str, hook: str | None, when_down: str) -> list[Step]:
    """Scan Postfix's mail with the milter, or with an SMTP or LMTP filter."""
    return [*postfix.steps(host, directory, hook, when_down), *host.closing_steps()]


@_when_down_option
@_peer("exim", exim.DIRECTORY)
def _exim(host: Installation, directory: str, when_down: str) -> list[Step]:
    """Scan Exim's mail in its DATA ACL."""
    return [*exim.steps(host, directory, when_down), *host.closing_steps()]


@click.option("--domain", "domains", metavar="NAME", multiple=True, help="Default: Postfix's mydestination.")
@click.option("--account", "accounts", metavar="NAME", multiple=True, help="Default: Dovecot's mail_uid, or vmail.")
@click.option("--version", type=click.Choice(dovecot.VERSIONS), help="Default: the one installed.")
@_peer("dovecot", dovecot.DIRECTORY)
def _dovecot(
    host: Installation, directory: str, version: str | None, accounts: list[str], domains: list[str]
) -> list[Step]:
    """File spam into Junk, and teach when users move mail into or out of it."""
    present = dovecot.present_settings(directory)
    return [
        *dovecot.user_steps(host, accounts or dovecot.mail_accounts(present), domains or postfix.local_domains()),
        *dovecot.steps(host, directory, version or dovecot.installed_version(), present),
        *host.closing_steps(),
    ]


@_peer("systemd", systemd.DIRECTORY)
def _systemd(host: Installation, directory: str) -> list[Step]:
    """Run the daemon as a hardened service. Start with this one."""
    return systemd.steps(host, directory)
