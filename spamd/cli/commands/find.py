"""spamd find"""

from typing import Any

import click

from spamd.cli.options import config_option, json_option
from spamd.cli.output import print_json
from spamd.cli.recorded_verdicts import MOST_FOUND, coverage, described
from spamd.cli.times import since_option, until_option
from spamd.protocols.client import Client
from spamd.settings.loading import load

_VERDICTS = click.Choice(["ham", "unsure", "spam"], case_sensitive=False)


@click.command()
@click.argument("words", nargs=-1)
@click.option("--verdict", type=_VERDICTS, help="Only mail that got this verdict.")
@since_option
@until_option
@click.option("--limit", metavar="N", type=click.IntRange(1, MOST_FOUND), default=20, help="At most N. Default: 20.")
@json_option
@config_option
def command(words: tuple[str, ...], limit: int, as_json: bool, config: str | None, **conditions: Any) -> None:
    """List the recent verdicts that match every word, newest first, with their reasons.

    A word may be any part of the subject, the sender, a recipient, a user, the Message-ID or the queue id. Put a
    phrase in quotes.
    """
    search = " ".join(word if '"' in word else f'"{word}"' for word in words)
    found = Client(load(config)).call("recent", q=search, limit=limit, **conditions)
    if as_json:
        return print_json(found)
    rows = found["verdicts"]
    for row in rows:
        print(described(row), end="\n\n")
    if len(rows) == limit:
        print(f"These are the latest {limit:,} that match. Give more words, or a higher --limit.")
    elif not rows and found["enabled"]:
        print("No verdicts match.")
    return print(coverage(found))
