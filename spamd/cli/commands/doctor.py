"""`spamd doctor`."""

import os
from functools import partial
from pathlib import Path

import click

from spamd.cli.options import config_and_json
from spamd.cli.output import print_json
from spamd.host.doctor import Finding
from spamd.host.doctor.examination import examine
from spamd.host.doctor.watching import mail_new_faults
from spamd.wording import printable

_FOLDER = click.Path(file_okay=False, resolve_path=True)
_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command()
@click.option("--postfix-directory", "postfix", type=_FOLDER, help="Has main.cf. Default: where set-up found it.")
@click.option("--exim-directory", "exim", type=_FOLDER, help="Has Exim's settings.")
@click.option("--dovecot-directory", "dovecot", type=_FOLDER, help="Has dovecot.conf.")
@click.option("--mail-new", "note", metavar="FILE", help="Mail admin_address the faults that FILE does not list yet.")
@config_and_json
def doctor_command(config: str | None, as_json: bool, note: str | None, **directories: str | None) -> None:
    """Check the settings, the daemon, its training and each mail server, and give a remedy for each fault.

    It delivers no mail and teaches nothing. It exits 69 if a check fails; warnings alone exit 0.
    """
    findings, look = [], partial(examine, config, directories)
    for finding in mail_new_faults(look, config, Path(note)) if note else look():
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
