"""`spamd release` and `spamd summary`, which help users to get good mail back."""

import json
import sys
from collections.abc import Callable, Iterable
from operator import attrgetter

import click

from spamd.cli.options import config_and_json, user_option
from spamd.cli.output import columns, print_json, print_result, warn
from spamd.errors import SpamdError
from spamd.host.held_mail import held_mail
from spamd.host.installation import Installation
from spamd.host.release import Releaser
from spamd.host.setup.servers import Servers
from spamd.host.summary import summarise
from spamd.mailboxes.dovecot import Dovecot
from spamd.protocols.client import Client, NotRunning
from spamd.wording import moment, printable


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1)
@user_option
@click.option("--list", "is_listing", is_flag=True, help="List the mail that is held, and release nothing.")
@click.option("--for-console", is_flag=True, hidden=True)  # Its request is on standard input.
@config_and_json
def release_command(
    ids: list[str], user: str | None, is_listing: bool, for_console: bool, as_json: bool, config: str | None
) -> None:
    """Put messages into their users' inboxes, from Junk or the hold queue, and teach them as good mail.

    ID is as `spamd find` or --list shows it. Held mail goes to all its recipients. Run it as root.
    """
    if for_console:
        *ids, user = json.loads(sys.stdin.readline())
    if bool(ids) == is_listing:
        raise click.UsageError("Give the ID of a message, or --list.")
    host = Installation.find(config)
    if is_listing:
        return _list_held(host, as_json)
    releaser = Releaser(host)
    return _for_each(ids, lambda wanted: " ".join(releaser.release(wanted, user)), "released", as_json)


def _list_held(host: Installation, as_json: bool) -> None:
    client, rows, table = Client(host.settings), [], [["ID", "TIME", "SCORE", "TO", "FROM", "SUBJECT"]]
    for held in sorted(held_mail(Servers.find(host), host.settings), key=attrgetter("time")):
        row = client.call("review", held.read()[: host.settings.max_message_bytes])
        rows.append({"id": held.id, "time": held.time, "recipients": held.recipients} | row)
        texts = (printable(text[:50]) for text in (", ".join(held.recipients), row["sender"], row["subject"]))
        table.append([held.id, moment(held.time), f"{row['score']:.1f}", *texts])
    print_result(as_json, {"held": rows}, "\n".join(columns(table)) if rows else "No mail is held.")


@click.command()
@click.option("--user", "users", metavar="NAME", multiple=True, help="Only this user's mailbox. Repeatable.")
@click.option("--dry-run", is_flag=True, help="Print each summary, but send nothing.")
@config_and_json
def summary_command(users: list[str], dry_run: bool, as_json: bool, config: str | None) -> None:
    """Mail each user the few messages in their Junk folder that are worth a look. Run it as root.

    Each message is listed once. Nothing is sent when there is nothing to say.
    """
    host = Installation.find(config)
    client, dovecot = Client(host.settings), Dovecot(Servers.find(host).dovecot.main)

    def send(user: str) -> str:
        text = summarise(client, dovecot.mailbox(user), dry_run=dry_run)
        return text and (f"{text}\n" if dry_run else "Sent a summary.")

    _for_each(users or dovecot.users(), send, "summaries", as_json)


def _for_each(names: Iterable[str], act: Callable[[str], str], title: str, as_json: bool) -> None:
    """Say what was done for each. One that fails does not stop the rest."""
    done, failed, code = {}, {}, 0
    for name in dict.fromkeys(names):
        try:
            if text := act(name):
                done[name] = text
                if not as_json:
                    print(*map(printable, f"{name}: {text}".split("\n")), sep="\n")
        except NotRunning:
            raise
        except SpamdError as error:
            failed[name], code = str(error), error.exit_code
            warn(f"{name}: {error}")
    if as_json:
        print_json({title: done, "failed": failed})
    raise click.exceptions.Exit(code)
