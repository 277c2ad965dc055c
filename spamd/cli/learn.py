"""spamd learn"""

from typing import Any

import click

from spamd.cli.learning import learn
from spamd.cli.options import config_option, json_option, paths_argument, user_option


@click.command()
@click.argument("label", type=click.Choice(["ham", "spam"], case_sensitive=False))
@paths_argument
@user_option
@click.option("--dry-run", is_flag=True, help="Read and count the messages, but teach nothing.")
@click.option("--password-file", metavar="FILE", help="Holds the IMAP password. Default: ask.")
@click.option("--ca-file", metavar="FILE", help="Trust this CA for IMAP, in place of the system's.")
@click.option("--all", "from_start", is_flag=True, help="Read IMAP folders from the start, not only their new mail.")
@json_option
@config_option
def command(**arguments: Any) -> None:
    """Teach messages as ham (wanted mail) or spam.

    PATH is a message, an mbox (gzipped too), a Maildir, a folder of messages, or
    imaps://USER@HOST/FOLDER; the default is standard input. Teaching a message again changes
    nothing, so a run that was cut short can be repeated. A new label replaces the old one.

    \b
    Examples:
      spamd learn spam --user sales < missed.eml
      spamd learn ham ~/Maildir archive.mbox.gz
      spamd learn spam imaps://sales@mail.example.org/Junk
    """
    learn(**arguments)
