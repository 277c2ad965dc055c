"""spamd check"""

import os
import sys

import click

from spamd.cli.messages import answers, read_paths
from spamd.cli.options import config_option, json_option, paths_argument, user_option
from spamd.cli.output import print_json, verdict_line, warn
from spamd.mailboxes.files import Item
from spamd.protocols.client import Client
from spamd.settings.loading import load
from spamd.wording import printable

_UNSCANNED = {"verdict": "unsure", "score": 0.0, "log_odds": 0.0, "rule": "UNSCANNED"}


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
    settings = load(config)
    too_large = Item.too_large("", 0, settings.max_message_bytes).problem
    labels = set()
    for item, answer in answers(Client(settings), "check", read_paths(paths, settings.max_message_bytes), user):
        verdict = _UNSCANNED if item.problem == too_large else answer
        labels.add(verdict.get("verdict"))
        if as_json:
            print_json({"path": item.origin, **verdict} | ({"problem": item.problem} if item.problem else {}))
        elif verdict:
            print(f"{printable(item.origin)}: " * (item.origin != "-") + verdict_line(verdict))
        if item.problem:
            warn(f"{printable(item.origin)}: {item.problem}; not scanned.")
    if not labels:
        warn("Found no messages.")
    sys.exit(os.EX_DATAERR if None in labels else int("spam" in labels))
