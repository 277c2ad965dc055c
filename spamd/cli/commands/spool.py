"""`spamd spool`."""

import os

import click

from spamd.cli.options import config_and_json
from spamd.cli.output import print_json, warn
from spamd.host.spool import flush
from spamd.settings.loading import load
from spamd.wording import count_of


@click.command()
@config_and_json
def spool_command(config: str | None, as_json: bool) -> None:
    """Teach the reports that Dovecot kept while the daemon was away, in order.

    The timer from `spamd setup systemd` runs this. Root teaches every account's reports; any other account, its own.
    It prints nothing if there is nothing to do, and exits 75 if reports have to wait.
    """
    outcome = flush(load(config))
    if as_json:
        print_json(outcome)
    elif outcome.taught or outcome.dropped or outcome.waiting:
        print(f"{count_of(outcome.taught, 'report')} taught, {outcome.dropped:,} dropped, {outcome.waiting:,} waiting.")
    for problem in outcome.problems:
        warn(problem)
    if outcome.problems:
        raise click.exceptions.Exit(os.EX_TEMPFAIL if outcome.waiting else os.EX_DATAERR)
