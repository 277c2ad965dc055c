"""spamd check"""

import click

from spamd.cli.checking import check
from spamd.cli.options import config_option, json_option, paths_argument, user_option


@click.command()
@paths_argument
@user_option
@json_option
@config_option
def command(paths: tuple[str, ...], user: str | None, as_json: bool, config: str | None) -> None:
    """Say whether messages are spam, one line for each.

    PATH is a message, an mbox, a Maildir or a folder of messages; the default is standard input.
    Exits 1 if any message is spam, 0 if none is, and 64 or more on failure.
    """
    check(paths, user, as_json, config)
