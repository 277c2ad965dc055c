"""The options that many commands share."""

import re
import time
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
_UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}


def _named(context: click.Context, option: click.Parameter, user: str | None) -> str | None:
    # More likely an unset variable in a script than a wish to act for the whole site.
    if user is not None and not user.strip():
        raise click.BadParameter("the name is empty. Name a user, or leave the option out.")
    return user


config_option = click.option(
    "--config", metavar="FILE", help="The settings. Default: $SPAMD_CONFIG, then /etc/spamd/spamd.yaml."
)
user_option = click.option("--user", metavar="NAME", callback=_named, help="Act for this login or address.")
paths_argument = click.argument("paths", metavar="[PATH]...", nargs=-1)


def config_and_json(command: Command) -> Command:
    return click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")(config_option(command))


class Verbs(click.Group):
    """A command such as `allow`, whose options may also stand before its verb."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        verb = 0
        while verb < len(args) and args[verb].partition("=")[0] in ("--config", "--user", "--json"):
            verb += 2 if args[verb] in ("--config", "--user") else 1
        return super().parse_args(ctx, [*args[verb : verb + 1], *args[:verb], *args[verb + 1 :]])


def parse_since(text: str) -> float:
    """Return the Unix time of a span back from now, or of a date or time, which is local unless it names a zone."""
    words = text.strip().lower()
    if span := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+?)s?(?: ago)?", words):
        for unit, seconds in _UNIT_SECONDS.items():
            if unit.startswith(span[2]) and words[-2:] != "ms":
                return time.time() - float(span[1]) * seconds
    words = words.replace("today", str(date.today())).replace("yesterday", str(date.today() - timedelta(1)))
    words = re.sub(r"(^| )(\d:\d\d)", r"\g<1>0\2", words)
    try:
        return datetime.fromisoformat(f"{date.today()} {words}" if words[2:3] == ":" else words.upper()).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{text!r} is not a time. Write a span (30m, 2h, 3d, 1w), a date (2025-01-31, yesterday), "
            "a time today (14:30), or a date and time."
        ) from None


def parse_until(text: str) -> float:
    """A date with no time includes the whole of that day."""
    is_day = re.fullmatch(r"today|yesterday|\d{4}-\d\d-\d\d", text.strip().lower())
    return parse_since(f"{text.strip()} 23:59:59.999999" if is_day else text)


since_option = click.option(
    "--since", metavar="WHEN", type=parse_since, help="From 2h, 3d, 14:30, yesterday, 2025-01-31... on."
)
until_option = click.option(
    "--until", metavar="WHEN", type=parse_until, help="Up to that time, or to the end of that day."
)
