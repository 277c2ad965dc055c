"""Checks of the store, and of what reports, sweeps and lists have put in it."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from spamd.errors import SpamdError, StoreDamaged
from spamd.host.doctor import Finding
from spamd.host.installation import SERVICE, Installation
from spamd.private_files import as_owner_of
from spamd.protocols.client import Client
from spamd.settings.schema import Settings
from spamd.store.sqlite import SqliteJournal
from spamd.store.state_dir import journal_path
from spamd.telemetry.metrics import MOST_LAG_SECONDS
from spamd.wording import count_of, moment


def store(settings: Settings, is_running: bool) -> Iterator[Finding]:
    path = journal_path(settings)
    try:
        if is_running:
            lessons = Client(settings).call("verify")["lessons"]
        elif path.exists():  # Damage keeps the daemon from starting, so it cannot be asked.
            with as_owner_of(path.parent), closing(SqliteJournal(path)) as journal:
                lessons = journal.verify()
        else:
            return
    except SpamdError as error:
        is_damaged = isinstance(error, StoreDamaged)
        remedy = "Stop the daemon, and run `spamd repair`." if is_damaged else "Read the daemon's log."
        yield Finding("fail", "store", str(error), remedy)
    else:
        yield Finding("ok", "store", f"{path} is intact, with {count_of(lessons, 'lesson')}.")


def training(status: dict[str, Any]) -> Iterator[Finding]:
    """The daemon's own advice covers readiness, class balance and long silences."""
    if not status["healthy"] or status["lag_seconds"] > MOST_LAG_SECONDS:
        remedy = "Check that PostgreSQL is up and that `store` is right."
        yield Finding("fail", "store", "This node is behind the shared journal.", remedy)
    if status["ready"]:
        yield Finding("ok", "model", "Ready, with {ham:,} ham and {spam:,} spam lessons.".format_map(status["lessons"]))
    for advice in status["advice"]:
        if advice["level"] != "fine":
            commands = [f"`{command}`" for command in advice["commands"] if command != "spamd doctor"]
            remedy = f"{advice['remedy']} {' or '.join(commands)}".strip()
            yield Finding("warn", "model", advice["finding"], remedy, urgent=advice["level"] == "problem")
    if last := status["last_feedback"]:
        yield Finding("ok", "feedback", f"The last lesson came at {moment(last)}.")
    else:
        remedy = "Apply `spamd setup dovecot`, so that moving mail to Junk teaches."
        yield Finding("warn", "feedback", "No feedback has ever arrived.", remedy)


def users(settings: Settings) -> Iterator[Finding]:
    """Mail is scanned for an address, so the lessons of a bare login apply only if something maps it."""
    if settings.users.domains or settings.users.aliases:
        return
    entries = Client(settings).call("history", kind="report", limit=100)["entries"]
    if login := next((entry["user"] for entry in entries if entry["user"] and "@" not in entry["user"]), None):
        text = f"Lessons come from logins such as {login}, which no recipient's address maps to."
        yield Finding("warn", "users", text, "List your mail domains in users.domains.")


def last_sweep(host: Installation, status: dict[str, Any], *, has_dovecot: bool) -> Iterator[Finding]:
    """The daemon's own advice covers one that is late or that failed."""
    if sweep := status["sweep"]:
        found = f"{sweep['ham']:,} ham and {sweep['spam']:,} spam in {count_of(sweep['mailboxes'], 'mailbox')}"
        yield Finding("ok", "sweep", f"The last sweep, at {moment(sweep['time'])}, found {found}.")
    elif has_dovecot:
        remedy = f"Run `{host.command('sweep')}`, and check that {SERVICE}-sweep.timer is running."
        yield Finding("warn", "sweep", "The mailboxes have never been swept.", remedy)


def remote_daemon(host: Installation) -> Iterator[Finding]:
    try:
        Client(host.settings, remote=True).call("sweep/begin", b"[]")
    except SpamdError as error:
        remedy = "Check feedback.server here, listen.http on the daemon's host, and feedback.secret_file on both."
        yield Finding("fail", "daemon", str(error), remedy)
    else:
        yield Finding("ok", "daemon", f"{host.settings.feedback.server} takes this host's reports and sweeps.")
