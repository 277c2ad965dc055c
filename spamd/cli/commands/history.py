"""`spamd history` and `spamd undo`, which select lessons in the same way."""

from typing import Any, get_args

import click

from spamd.cli.options import Command, config_and_json, since_option, until_option, user_option
from spamd.cli.output import columns, confirmed, print_result
from spamd.protocols.client import Client
from spamd.settings.loading import load
from spamd.store.lesson import Kind
from spamd.wording import count_of, moment, printable

_MOST_LISTED = 1_000_000
_WIDEST = 60
_LISTED = 50
_PREVIEWED = 20


def _words(text: str) -> str:
    if not text.strip():  # More likely an unset variable than a wish to select everything.
        raise click.BadParameter("there are no words to search for.")
    return text


def _selection_options(command: Command) -> Command:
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
        click.option("--last", metavar="N", type=click.IntRange(1, _MOST_LISTED), help="Only the latest N of those."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _selection(*, site: bool, ids: tuple[int, ...], **conditions: Any) -> dict[str, Any]:
    """Turn the values of `_selection_options` into an operation's parameters."""
    if site and conditions["user"]:
        raise click.UsageError("Give --user or --site, not both.")
    conditions |= {"site": 1 if site else None, "ids": ",".join(map(str, ids)) or None}
    return {name: value for name, value in conditions.items() if value is not None}


def _summary(history: dict[str, Any]) -> str:
    users = f", {count_of(history['users'], 'user')}" if history["users"] else ""
    return f"{count_of(history['total'], 'lesson')} ({history['ham']:,} ham, {history['spam']:,} spam{users})"


def _shortened(text: str) -> str:
    return printable(text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}...") or "-"


def _table(history: dict[str, Any]) -> str:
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


@click.command()
@_selection_options
@click.option("--limit", metavar="N", type=click.IntRange(0, _MOST_LISTED), help=f"List at most N. Default: {_LISTED}.")
@config_and_json
def history_command(limit: int | None, as_json: bool, config: str | None, **conditions: Any) -> None:
    """List the lessons that meet every condition given, newest first.

    `spamd undo` takes the same conditions.
    """
    chosen = _selection(**conditions)
    limit = chosen.get("last", _LISTED) if limit is None else limit
    history = Client(load(config)).call("history", limit=limit, **chosen)
    print_result(as_json, history, [_table(history), _summary(history)] if history["total"] else "No lessons match.")


@click.command()
@_selection_options
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@config_and_json
def undo_command(yes: bool, as_json: bool, config: str | None, **conditions: Any) -> None:
    """Show the lessons that meet every condition given, ask, and remove them.

    It removes only what the preview counted. Undoing a relabel brings back the old label.

    \b
    Examples:
      spamd undo --last 1
      spamd undo --user sales --since 2h
      spamd undo --user sales --yes        (all that this user taught)
    """
    if not (chosen := _selection(**conditions)):
        raise click.UsageError("Say which lessons, such as by --user, --since, --search, --id or --last.")
    client = Client(load(config))
    history = client.call("history", limit=_PREVIEWED, **chosen)
    if history["total"]:
        if not (as_json and yes):
            click.echo(_table(history), err=as_json)
        if not (yes or confirmed(_summary(history), "Nothing was undone")):
            return
        history = client.call("undo", limit=_PREVIEWED, preview=history["preview"], **chosen)
    text = f"Undid {_summary(history)}." if history["total"] else "No lessons match, so nothing was undone."
    print_result(as_json, history, text)
