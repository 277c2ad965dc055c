"""Select lessons and list them, for `history` and `undo`."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click

from spamd.cli.columns import columns
from spamd.cli.options import user_option
from spamd.cli.times import since_option, until_option
from spamd.store.lesson import Kind
from spamd.wording import count_of, moment, printable

MOST_LISTED = 1_000_000
_WIDEST = 60
F = TypeVar("F", bound=Callable[..., Any])


def _words(text: str) -> str:
    if not text.strip():  # More likely an unset variable than a wish to select everything.
        raise click.BadParameter("there are no words to search for.")
    return text


def selection_options(command: F) -> F:
    options = [
        user_option,
        click.option("--site", is_flag=True, help="Only the administrator's lessons, which belong to no user."),
        since_option,
        until_option,
        click.option("--search", metavar="WORDS", type=_words, help="Each is in the sender, subject or Message-ID."),
        click.option("--label", type=click.Choice(["ham", "spam"], case_sensitive=False), help="Only this label."),
        click.option("--kind", type=click.Choice(get_args(Kind), case_sensitive=False), help="Only this kind."),
        click.option("--source", metavar="NAME", type=str.lower, help="Only by this route, such as import or sweep."),
        click.option("--id", "ids", metavar="ID", type=click.IntRange(0, 2**62), multiple=True, help="Repeatable."),
        click.option("--last", metavar="N", type=click.IntRange(1, MOST_LISTED), help="Only the latest N of those."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def selection(*, site: bool, ids: tuple[int, ...], **conditions: Any) -> dict[str, Any]:
    """Turn the values of `selection_options` into an operation's parameters."""
    if site and conditions["user"]:
        raise click.UsageError("Give --user or --site, not both.")
    conditions |= {"site": 1 if site else None, "ids": ",".join(map(str, ids)) or None}
    return {name: value for name, value in conditions.items() if value is not None}


def summary(history: dict[str, Any]) -> str:
    users = f", {count_of(history['users'], 'user')}" if history["users"] else ""
    return f"{count_of(history['total'], 'lesson')} ({history['ham']:,} ham, {history['spam']:,} spam{users})"


def _shortened(text: str) -> str:
    return printable(text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}...") or "-"


def table(history: dict[str, Any]) -> str:
    rows = [("ID", "TIME", "LABEL", "SOURCE", "WEIGHT", "STATE", "USER", "FROM", "SUBJECT", "MESSAGE-ID")]
    for entry in history["entries"]:
        when = moment(entry["time"], seconds=True)
        user, source = printable(entry["user"] or "(site)"), printable(entry["source"])
        state = "personal" if entry["personal"] else entry["state"]
        rows.append(
            (
                *(str(entry["id"]), when, entry["label"], source, f"{entry['weight']:.3f}", state, user),
                *(_shortened(entry["sender"]), _shortened(entry["subject"]), printable(entry["message_id"] or "-")),
            )
        )
    lines = columns(rows)
    if older := history["total"] - len(history["entries"]):
        lines.append(f"... and {older:,} older")
    return "\n".join(lines)
