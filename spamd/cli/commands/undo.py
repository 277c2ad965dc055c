"""spamd undo"""

from typing import Any

import click

from spamd.cli.confirming import confirmed
from spamd.cli.lesson_selection import selection, selection_options, summary, table
from spamd.cli.options import config_option, json_option
from spamd.cli.output import print_json
from spamd.protocols.client import Client
from spamd.settings.loading import load

_PREVIEWED = 20


@click.command()
@selection_options
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@json_option
@config_option
def command(yes: bool, as_json: bool, config: str | None, **conditions: Any) -> None:
    """Show the lessons that meet every condition given, ask, and remove them.

    It removes only what the preview counted. Undoing a relabel brings back the old label.

    \b
    Examples:
      spamd undo --last 1
      spamd undo --user sales --since 2h
      spamd undo --user sales --yes        (all that this user taught)
    """
    if not (chosen := selection(**conditions)):
        raise click.UsageError("Say which lessons, such as by --user, --since, --search, --id or --last.")
    client = Client(load(config))
    history = client.call("history", limit=_PREVIEWED, **chosen)
    if history["total"]:
        if not (as_json and yes):
            click.echo(table(history), err=as_json)
        if not (yes or confirmed(summary(history), "Nothing was undone")):
            return
        history = client.call("undo", limit=_PREVIEWED, preview=history["preview"], **chosen)
    if as_json:
        print_json(history)
    else:
        print(f"Undid {summary(history)}." if history["total"] else "No lessons match, so nothing was undone.")
