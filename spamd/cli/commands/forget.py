"""spamd forget"""

import click

from spamd.cli.messages import answers, peek, read_paths
from spamd.cli.options import config_option, json_option, paths_argument, user_option
from spamd.cli.tally import Tally
from spamd.mailboxes.files import total_bytes
from spamd.protocols.client import Client
from spamd.settings.loading import load


@click.command()
@paths_argument
@user_option
@json_option
@config_option
def command(paths: tuple[str, ...], user: str | None, as_json: bool, config: str | None) -> None:
    """Take back what messages taught.

    PATH is a message, an mbox, a Maildir or a folder of messages; the default is standard input.
    A lesson belongs to whoever taught it, so give the --user that it was taught with.
    Without the messages, use `spamd undo`.
    """
    settings = load(config)
    are_several, items = peek(read_paths(paths, settings.max_message_bytes, "forget"))
    tally = Tally("forgotten", "unknown", as_json=as_json)
    size = (lambda: sum(total_bytes(path, "forget") for path in paths)) if are_several else None
    tally.run(answers(Client(settings), "forget", items, user), size)
    tally.require_a_message()
