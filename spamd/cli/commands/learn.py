"""`spamd learn` and `spamd forget`."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Literal

import click

from spamd.cli.messages import Answer, answers, peek, read_paths
from spamd.cli.options import config_and_json, paths_argument, user_option
from spamd.cli.output import print_json, progress, score_change, warn
from spamd.errors import BadInput, SpamdError
from spamd.mailboxes.files import Item, fit_to_teach, total_bytes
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
@config_and_json
def learn_command(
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
            counts = _OutcomeCounts("readable", as_json=as_json)
            results = ((item, {"outcome": "readable"} if item.raw else {}) for item in items)
            counts.run(results, size if are_several else None)
        else:
            counts = _OutcomeCounts("learned", "relabelled", "duplicate", as_json=as_json)
            counts.run(answers(client, f"learn/{label}", items, user), size if are_several else None)
            for folder in folders:
                folder.advance()
    counts.require_a_message()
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


@click.command()
@paths_argument
@user_option
@config_and_json
def forget_command(paths: tuple[str, ...], user: str | None, as_json: bool, config: str | None) -> None:
    """Take back what messages taught.

    PATH is a message, an mbox, a Maildir or a folder of messages; the default is standard input.
    A lesson belongs to whoever taught it, so give the --user that it was taught with.
    Without the messages, use `spamd undo`.
    """
    settings = load(config)
    are_several, items = peek(read_paths(paths, settings.max_message_bytes, "forget"))
    counts = _OutcomeCounts("forgotten", "unknown", as_json=as_json)
    size = (lambda: sum(total_bytes(path, "forget") for path in paths)) if are_several else None
    counts.run(answers(Client(settings), "forget", items, user), size)
    counts.require_a_message()


class _OutcomeCounts:
    def __init__(self, *outcomes: str, as_json: bool) -> None:
        self._counts = dict.fromkeys((*outcomes, "unreadable"), 0)
        self._as_json = as_json
        self._last: Answer = {}
        self._personal = 0

    def run(self, answers: Iterable[tuple[Item, Answer]], total_bytes: Callable[[], int] | None) -> None:
        """Print the counts, even of a run that is cut short. With no `total_bytes`, no progress is shown."""
        try:
            with progress("", total_bytes) as advance:
                for item, self._last in answers:
                    if item.problem:
                        warn(f"{printable(item.origin)}: {item.problem}; skipped.")
                    self._counts[self._last.get("outcome", "unreadable")] += 1
                    self._personal += self._last.get("personal", False)
                    advance(item.size)
        except BaseException:
            if any(self._counts.values()):
                self._print()
            raise
        self._print()

    def require_a_message(self) -> None:
        if 0 < self._counts["unreadable"] == sum(self._counts.values()):
            raise BadInput("No message could be read.")
        if not any(self._counts.values()):
            warn("Found no messages, or none that are new and not deleted.")

    def _print(self) -> None:
        receipt = self._last if sum(self._counts.values()) == 1 and "readable" not in self._counts else {}
        if self._as_json:
            print_json(self._counts | ({"personal": self._personal} if self._personal else {}) | receipt)
            return
        if "before" in receipt:
            print(score_change(receipt))
        print(", ".join(f"{count} {outcome}" for outcome, count in self._counts.items()))
        if self._personal:
            print(f"{self._personal} personal: for this user alone, since one user can move the site only so far.")
