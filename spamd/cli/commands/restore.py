"""spamd restore"""

from pathlib import Path

import click

from spamd.cli.imap_folders import forget_bookmarks
from spamd.cli.options import config_option, json_option
from spamd.cli.output import print_json
from spamd.learning.restore import restore
from spamd.settings.loading import load
from spamd.wording import count_of, printable


@click.command()
@click.argument("file")
@click.option("--replace", is_flag=True, help="Discard the lessons that the store holds now.")
@json_option
@config_option
def command(file: str, replace: bool, as_json: bool, config: str | None) -> None:
    """Put the backup FILE in place of the store. Stop the daemon first.

    A file that is cut off or damaged is refused whole, and the store stays as it was.
    """
    settings = load(config)
    lessons = restore(settings, Path(file), replace=replace)
    forget_bookmarks(settings)
    if as_json:
        print_json({"file": file, "lessons": lessons})
    else:
        print(f"Restored {count_of(lessons, 'lesson')} from {printable(file)}. Start the daemon to use them.")
