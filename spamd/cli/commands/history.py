"""spamd history"""

from typing import Any

import click

from spamd.cli.lesson_selection import MOST_LISTED, selection, selection_options, summary, table
from spamd.cli.options import config_option, json_option
from spamd.cli.output import print_json
from spamd.protocols.client import Client
from spamd.settings.loading import load

_LISTED = 50


@click.command()
@selection_options
@click.option("--limit", metavar="N", type=click.IntRange(0, MOST_LISTED), help=f"List at most N. Default: {_LISTED}.")
@json_option
@config_option
def command(limit: int | None, as_json: bool, config: str | None, **conditions: Any) -> None:
    """List the lessons that meet every condition given, newest first.

    `spamd undo` takes the same conditions.
    """
    chosen = selection(**conditions)
    limit = chosen.get("last", _LISTED) if limit is None else limit
    history = Client(load(config)).call("history", limit=limit, **chosen)
    if as_json:
        print_json(history)
    else:
        print(f"{table(history)}\n{summary(history)}" if history["total"] else "No lessons match.")
