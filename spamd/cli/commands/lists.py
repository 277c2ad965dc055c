"""`spamd allow` and `spamd deny`, which differ only in their list."""

import os
import sys
from typing import Any

import click

from spamd.cli.options import Verbs, config_and_json, user_option
from spamd.cli.output import print_result, warn
from spamd.errors import BadInput
from spamd.protocols.client import Client
from spamd.settings.loading import load
from spamd.wording import printable

_OUTCOMES = {
    "added": "Added {entry} to {place}.",
    "present": "{entry} was already on {place}.",
    "removed": "Removed {entry} from {place}.",
    "absent": "{entry} was not on {place}.",
    "in_settings": "{entry} stays on {place}, because it is in the settings. Remove it there, and reload.",
}
_entries_argument = click.argument("entries", metavar="ENTRY...", nargs=-1, required=True)


def _list_command(summary: str) -> click.Group:
    entries = "An ENTRY is an address, a domain, or a pattern with * and ?. A change takes effect at once."
    return Verbs(commands=[_add, _remove, _list, _import], help=f"{summary}\n\n{entries}")


@click.command("add")
@_entries_argument
@user_option
@config_and_json
def _add(entries: tuple[str, ...], user: str | None, as_json: bool, config: str | None) -> None:
    """Add entries, for everyone or for one user."""
    _edit("add", entries, user, as_json, config)


@click.command("remove")
@_entries_argument
@user_option
@config_and_json
def _remove(entries: tuple[str, ...], user: str | None, as_json: bool, config: str | None) -> None:
    """Remove entries. Exits 65 if one stays because it is in the settings."""
    if "in_settings" in _edit("remove", entries, user, as_json, config).values():
        sys.exit(os.EX_DATAERR)


@click.command("list")
@user_option
@click.option("--all", "is_all", is_flag=True, help="Also list every user's entries.")
@config_and_json
def _list(user: str | None, is_all: bool, as_json: bool, config: str | None) -> None:
    """Print the entries for everyone, or for one user."""
    if user and is_all:
        raise click.UsageError("Give --user or --all, not both.")
    answer = Client(load(config)).call(f"{_list_name()}/list", user=user, all=is_all)
    print_result(as_json, answer, (_entry_line(row, is_all) for row in answer["entries"]))
    if answer["total"]:
        _pass_on_warning(answer)


@click.command("import")
@click.argument("file")
@user_option
@config_and_json
def _import(file: str, user: str | None, as_json: bool, config: str | None) -> None:
    """Add the entries in a file.

    FILE has one entry on each line, or is SpamAssassin's configuration; - is standard input.
    SpamAssassin's fills both lists. Each line about lists that cannot be carried over is named.
    """
    try:
        with click.open_file(file, "rb") as stream:
            content = stream.read()
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}.") from None
    answer = Client(load(config)).call(f"{_list_name()}/import", content, user=user)
    for row in () if as_json else answer["skipped"]:
        warn(f"{file}, line {row['line']}, not carried over: {row['text']}\n  {row['problem']}")
    lists = answer["lists"] or [answer]
    lines = (f"Added {each['added']:,} to {_place(each)}. Already there: {each['present']:,}." for each in lists)
    print_result(as_json, answer, lines)
    _pass_on_warning(answer)


def _edit(verb: str, entries: tuple[str, ...], user: str | None, as_json: bool, config: str | None) -> dict[str, str]:
    if not all(entry.strip() for entry in entries):
        raise BadInput("An entry is empty. Give an address or a domain.")
    answer = Client(load(config)).call(f"{_list_name()}/{verb}", os.fsencode("\n".join(entries)), user=user)
    outcomes: dict[str, str] = answer["outcomes"]
    lines = (_OUTCOMES[outcome].format(entry=entry, place=_place(answer)) for entry, outcome in outcomes.items())
    print_result(as_json, answer, lines)
    _pass_on_warning(answer)
    return outcomes


def _entry_line(row: dict[str, Any], with_user: bool) -> str:
    notes = [f"for {row['user']}"] * bool(with_user and row["user"]) + ["in the settings"] * row["in_settings"]
    return printable(f"{row['entry']}  # {', '.join(notes)}" if notes else row["entry"])


def _list_name() -> str:
    return click.get_current_context().command_path.split()[-2]


def _place(answer: dict[str, Any]) -> str:
    return f"the {answer.get('list') or _list_name()} list for {printable(answer['user']) or 'everyone'}"


def _pass_on_warning(answer: dict[str, Any]) -> None:
    if answer.get("warning"):
        warn(answer["warning"])


allow_command = _list_command("Edit the senders whose mail is spared, unless it seems to be forged.")
deny_command = _list_command("Edit the senders whose mail is spam, unless its user has rescued it.")
