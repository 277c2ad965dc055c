"""spamd user"""

from collections import Counter
from collections.abc import Mapping

import click

from spamd.cli.options import Verbs, config_and_json
from spamd.cli.output import columns, confirmed, print_result
from spamd.protocols.client import Client
from spamd.settings.loading import load
from spamd.wording import count_of, printable

_STORED = {
    "reports": "report",
    "observations": "observation",
    "entries": "listed sender",
    "correspondents": "correspondent",
    "sent": "sent-mail record",
}


@click.group(cls=Verbs)
def user_command() -> None:
    """List, rename or erase users, with all that spamd keeps about them."""


@user_command.command("list")
@config_and_json
def list_users(as_json: bool, config: str | None) -> None:
    """List the names under which lessons, lists or correspondents are kept."""
    answer = Client(load(config)).call("users")
    rows = [["USER", *map(str.upper, _STORED), ""]]
    for each in answer["users"]:
        advice = "" if each["user"] == each["name"] else f"now means {each['user']}: see `spamd user rename`"
        rows.append([printable(each["name"]), *(f"{each[field]:,}" for field in _STORED), printable(advice)])
    print_result(as_json, answer, columns(rows) if answer["users"] else "Nothing is kept under any user's name.")


@user_command.command()
@click.argument("old")
@click.argument("new")
@config_and_json
def rename(old: str, new: str, as_json: bool, config: str | None) -> None:
    """Move all that is kept under OLD to NEW, beside what NEW already has."""
    moved = Client(load(config)).call("users/rename", old=old, new=new)
    print_result(as_json, moved, printable(f"Moved {_summary(moved)} to {moved['user']}."))


@user_command.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@config_and_json
def erase(name: str, yes: bool, as_json: bool, config: str | None) -> None:
    """Remove a user's lessons, lists, correspondents and verdicts, under all their names."""
    client = Client(load(config))
    if not yes:
        stored = client.call("users", user=name)["users"]
        held = sum((Counter({field: each[field] for field in _STORED}) for each in stored), Counter[str]())
        names = " and ".join(each["name"] for each in stored) or name
        removed = f"the {_summary(held)}, and all verdicts, of {names}" if held else f"all verdicts of {names}"
        if not confirmed(printable(removed), "Nothing was erased"):
            return
    erased = client.call("users/erase", user=name)
    summary, user = _summary(erased), erased["user"]
    text = f"Erased {summary} of {user}." if summary else f"Nothing is kept under the name {user}."
    print_result(as_json, erased, printable(text))


def _summary(counts: Mapping[str, int]) -> str:
    nouns = _STORED | {"verdicts": "verdict"}
    return ", ".join(count_of(counts[field], noun) for field, noun in nouns.items() if counts.get(field))
