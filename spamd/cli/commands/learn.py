"""spamd learn"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Literal

import click

from spamd.cli.messages import answers, peek, read_paths
from spamd.cli.options import config_option, json_option, paths_argument, user_option
from spamd.cli.tally import Tally
from spamd.errors import SpamdError
from spamd.mailboxes.files import fit_to_teach, total_bytes
from spamd.mailboxes.walking import inboxes
from spamd.protocols.client import Client
from spamd.settings.loading import load
from spamd.wording import lessons_needed, printable


@click.command()
@click.argument("label", type=click.Choice(["ham", "spam"], case_sensitive=False))
@paths_argument
@user_option
@click.option("--dry-run", is_flag=True, help="Read and count the messages, but teach nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before teaching people's inboxes as spam.")
@click.option("--password-file", metavar="FILE", help="Holds the IMAP password. Default: ask.")
@click.option("--token-file", metavar="FILE", help="Holds an OAuth2 access token, to use in place of a password.")
@click.option("--ca-file", metavar="FILE", help="Trust this CA for IMAP, in place of the system's.")
@click.option("--all", "from_start", is_flag=True, help="Read IMAP folders from the start, not only their new mail.")
@json_option
@config_option
def command(
    label: Literal["ham", "spam"],
    paths: Sequence[str],
    user: str | None,
    dry_run: bool,
    yes: bool,
    password_file: str | None,
    token_file: str | None,
    ca_file: str | None,
    from_start: bool,
    as_json: bool,
    config: str | None,
) -> None:
    """Teach messages as ham (wanted mail) or spam.

    PATH is a message, an mbox (compressed too), a Maildir, a folder of messages, or
    imaps://USER@HOST/FOLDER; the default is standard input. Teaching a message again changes
    nothing, so a run that was cut short can be repeated. A new label replaces the old one.

    \b
    Examples:
      spamd learn spam --user sales < missed.eml
      spamd learn ham ~/Maildir archive.mbox.gz
      spamd learn spam imaps://sales@mail.example.org/Junk
    """
    if password_file and token_file:
        raise click.UsageError("Give --password-file or --token-file, not both.")
    settings = load(config)
    client, limit = Client(settings), settings.max_message_bytes
    urls = [path for path in paths if path.lower().startswith(("imap://", "imaps://"))]
    files = [path for path in paths if path not in urls]
    items = read_paths(files, limit, label) if files or not urls else iter(())
    if label == "spam" and not (yes or dry_run):
        _confirm_inboxes(files)
    with ExitStack() as stack:
        folders = []
        if urls:
            from spamd.cli.imap_folders import Bookmarks, open_folders  # TLS is slow to import.

            bookmarks = Bookmarks(settings, label, user, from_start=from_start, dry_run=dry_run)
            folders = stack.enter_context(open_folders(urls, password_file, token_file, ca_file, bookmarks))
        are_several, items = peek(chain(items, *(fit_to_teach(folder.messages(limit)) for folder in folders)))

        def size() -> int:
            return sum(total_bytes(file, label) for file in files) + sum(folder.total_bytes() for folder in folders)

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


def _confirm_inboxes(paths: Sequence[str]) -> None:
    if not (found := inboxes(paths)):
        return
    others = f" and {len(found) - 1:,} more" if len(found) > 1 else ""
    doubt = (
        f"This would teach as spam all that is in {printable(found[0])}{others}, which may be people's inboxes. "
        "Name the junk folders, or run `spamd sweep`, which tells them apart."
    )
    if not sys.stdin.isatty():
        raise click.UsageError(f"Nothing was taught. {doubt} If it is all spam, add --yes.")
    click.confirm(f"{doubt}\nIs it all spam?", abort=True, err=True)


def _say_what_is_needed(client: Client) -> None:
    with suppress(SpamdError):  # Only the administrator may ask, and the lessons are safe either way.
        if needs := lessons_needed(client.call("status")["needs"]):
            print(f"The model needs {needs} before it calls anything spam.", file=sys.stderr)
