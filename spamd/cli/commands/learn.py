"""spamd learn"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import chain

import click

from spamd.cli.messages import answers, peek, read_paths
from spamd.cli.options import config_option, json_option, paths_argument, user_option
from spamd.cli.tally import Tally
from spamd.errors import SpamdError
from spamd.mailboxes.files import total_bytes
from spamd.protocols.spamc.client import Client
from spamd.settings.loading import load
from spamd.wording import lessons_needed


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
def command(
    label: str,
    paths: Sequence[str],
    user: str | None,
    dry_run: bool,
    password_file: str | None,
    ca_file: str | None,
    from_start: bool,
    as_json: bool,
    config: str | None,
) -> None:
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
    settings = load(config)
    client, limit = Client(settings), settings.max_message_bytes
    urls = [path for path in paths if path.lower().startswith(("imap://", "imaps://"))]
    files = [path for path in paths if path not in urls]
    items = read_paths(files, limit) if files or not urls else iter(())
    with ExitStack() as stack:
        folders = []
        if urls:
            from spamd.cli.imap_folders import Bookmarks, open_folders  # TLS is slow to import.

            bookmarks = Bookmarks(settings, label, user, from_start=from_start, dry_run=dry_run)
            folders = stack.enter_context(open_folders(urls, password_file, ca_file, bookmarks))
        are_several, items = peek(chain(items, *(folder.messages(limit) for folder in folders)))

        def size() -> int:
            return sum(map(total_bytes, files)) + sum(folder.total_bytes() for folder in folders)

        if dry_run:
            tally = Tally("readable", as_json=as_json)
            results = ((item, {"outcome": "readable"} if item.raw else {}) for item in items)
            tally.run(results, size if are_several else None)
        else:
            tally = Tally("learned", "relabelled", "duplicate", as_json=as_json)
            tally.run(answers(client, f"learn/{label}", items, user), size if are_several else None)
            for folder in folders:
                folder.advance()
    tally.require_a_message()
    if dry_run and not as_json:
        print("This was a dry run: nothing was taught.", file=sys.stderr)
    elif are_several and not as_json:
        _say_what_is_needed(client)


def _say_what_is_needed(client: Client) -> None:
    with suppress(SpamdError):  # Only the administrator may ask, and the lessons are safe either way.
        if needs := lessons_needed(client.call("status")["needs"]):
            print(f"The model needs {needs} before it calls anything spam.", file=sys.stderr)
