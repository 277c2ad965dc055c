"""spamd sweep"""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import click

from spamd.cli.options import config_and_json
from spamd.cli.output import print_result, progress, warn
from spamd.errors import BadInput
from spamd.host.installation import setup_folder
from spamd.host.sweep.run import Sweep, SweepOutcome
from spamd.mailboxes.dovecot import Dovecot
from spamd.mailboxes.filing import Mailbox
from spamd.mailboxes.maildirs import find_maildirs
from spamd.protocols.client import Client
from spamd.settings.loading import load
from spamd.wording import count_of, printable


@click.command()
@click.argument("roots", metavar="[ROOT]...", nargs=-1)
@click.option("--user", "users", metavar="NAME", multiple=True, help="Only this user's mailbox. Repeatable.")
@click.option("--dry-run", is_flag=True, help="Count what would be sent to the daemon, but teach nothing.")
@click.option("--dovecot-config", metavar="FILE", help="Dovecot's settings. Default: those that set-up connected.")
@config_and_json
def sweep_command(
    roots: Sequence[str],
    users: Sequence[str],
    dry_run: bool,
    dovecot_config: str | None,
    as_json: bool,
    config: str | None,
) -> None:
    """Learn from how users have filed their mail.

    Mail that was read and kept is good, and mail left in Junk is spam, once it is three days old.
    ROOT holds USER/Maildir or DOMAIN/USER/Maildir. With no ROOT, Dovecot reads the mail, in any format.
    No flag or file is changed. Run it as root; the timer from `spamd setup systemd` does so each night.
    """
    if roots and dovecot_config:
        raise click.UsageError("Give ROOT or --dovecot-config, not both.")
    settings = load(config)
    client = Client(settings, remote=True)
    sweep = Sweep(client, lambda text: warn(printable(text)), _progress)
    if not dovecot_config and os.path.isdir(noted := setup_folder(settings) / "dovecot"):
        dovecot_config = str(noted.resolve() / "dovecot.conf")
    dovecot = Dovecot(dovecot_config)
    if roots:
        mailboxes = _maildirs(roots, users, sweep.fail)
        for mailbox in mailboxes:
            mailbox.has_pop3 = bool(dovecot_config) and dovecot.has_pop3
    else:
        mailboxes = [dovecot.mailbox(user) for user in dict.fromkeys(users or dovecot.users())]
    if not (mailboxes or sweep.outcome.failed):
        warn("Found no mailboxes." + (" ROOT should hold USER/Maildir or DOMAIN/USER/Maildir." if roots else ""))
    sweep.run(mailboxes, dry_run=dry_run)
    print_result(as_json, sweep.outcome, _summary(sweep.outcome, dry_run))
    sys.exit(sweep.exit_code)


def _progress(title: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return progress(title, lambda: total, counts_messages=False)


def _maildirs(roots: Sequence[str], users: Sequence[str], on_problem: Callable[[str], None]) -> list[Mailbox]:
    wanted = {user.lower() for user in users}
    found = {
        maildir.origin: maildir
        for root in roots
        for maildir in find_maildirs(root, warn if users else on_problem, _name_link)
        if not users or maildir.user.lower() in wanted
    }
    if missing := wanted - {maildir.user.lower() for maildir in found.values()}:
        raise BadInput(f"Found no Maildir of {', '.join(sorted(missing))}. Write USER or USER@DOMAIN, as in ROOT.")
    return list(found.values())


def _name_link(path: str) -> None:
    """No failure, since any user could then make each night's sweep fail."""
    warn(f"{printable(path)} is a link, which is never followed. With no ROOT, Dovecot finds such mail.")


def _summary(outcome: SweepOutcome, dry_run: bool) -> str:
    lines = [
        f"Looked at {count_of(outcome.messages, 'message')} in {count_of(outcome.mailboxes, 'mailbox')}.",
        f"{'Would send' if dry_run else 'Learned from'} {outcome.ham:,} ham, {outcome.spam:,} spam "
        f"and {outcome.sent:,} sent.",
    ]
    notes = {
        "Moved since the last sweep": outcome.moved,
        "Known already": outcome.duplicate,
        "Not judged by a person": outcome.unjudged,
        "Waiting to be three days old": outcome.too_young,
        "Unreadable": outcome.unreadable,
        "Users switched off": outcome.switched_off,
        "Mailboxes that failed": outcome.failed,
    }
    lines += [f"{note}: {count:,}" for note, count in notes.items() if count]
    return "\n".join([*lines, "This was a dry run: nothing was taught."] if dry_run else lines)
