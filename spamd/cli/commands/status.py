"""`spamd status`: the console's overview, for a terminal."""

import textwrap
from collections.abc import Iterator
from typing import Any

import click

from spamd import __version__
from spamd.cli.options import config_and_json
from spamd.cli.output import print_json
from spamd.errors import TryLater
from spamd.protocols.client import Client
from spamd.settings.loading import load
from spamd.wording import count_of, lessons_needed, listed, moment, printable

_WIDTH, _BAR_WIDTH = 80, 30
_SERIES = {"ham": "Ham", "unsure": "Unsure", "spam": "Spam", "lost_ham": "Lost ham", "missed_spam": "Missed spam"}
_LEVELS = {"problem": ("Problem", "red"), "todo": ("To do", "yellow"), "fine": ("All well", "green")}


@click.command()
@config_and_json
def status_command(config: str | None, as_json: bool) -> None:
    """Show how the filter is doing, and what to do next."""
    status = Client(load(config)).call("status")
    if as_json:
        print_json(status)
    elif status["version"] != __version__:  # Its reply may lack what is shown here.
        raise TryLater(f"The daemon is spamd {status['version']}, but {__version__} is installed. Restart the daemon.")
    else:
        parts = ("\n".join(part(status)) for part in (_facts, _traffic, _scores, _advice))
        click.echo("\n\n".join(filter(None, parts)))


def _facts(status: dict[str, Any]) -> Iterator[str]:
    lessons = status["lessons"]
    needs = lessons_needed(status["needs"])
    store = "SQLite" if status["store"] == "sqlite" else f"PostgreSQL, lag {status['lag_seconds']:.1f} s"
    sole = printable(listed(status["sole_teachers"]))
    only = sole and f", but it rests on the word of {sole}, so it judges no other user's mail"
    mean = status["mean_scan_seconds"]
    facts = {
        "Model": f"ready{only}" if status["ready"] else f"not ready: needs {needs}",
        "Trial": status["shadow"] and "spamd only watches, wherever you have not applied `spamd setup live`",
        "Lessons": f"{lessons['ham']:,} ham, {lessons['spam']:,} spam; {count_of(status['users'], 'user')} teaching",
        "Last lesson": status["last_feedback"] and moment(status["last_feedback"]),
        "Last sweep": _sweep(status["sweep"]) if status["sweep"] else "never",
        "Store": f"{store}, {status['store_bytes'] / 1e6:.1f} MB; token table {status['table_fill']:.1%} full",
        "Digest": status["digest"],
        "Daemon": f"spamd {status['version']}, running since {moment(status['started'])}",
        "Mean scan": mean and f"{mean * 1000:.2f} ms",
        "Unscanned": _by_cause(status["unscanned"]),
        "Errors": _by_cause(status["errors"]),
    }
    return (f"{name:<13}{value}" for name, value in facts.items() if value)


def _sweep(sweep: dict[str, int]) -> str:
    mailboxes = f"{sweep['mailboxes']:,} of {sweep['mailboxes'] + sweep['failed']:,} mailboxes"
    return f"{moment(sweep['time'])}; {sweep['ham']:,} ham, {sweep['spam']:,} spam; {mailboxes}"


def _by_cause(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {cause.replace('_', ' ')}" for cause, count in counts.items() if count)


def _traffic(status: dict[str, Any]) -> Iterator[str]:
    totals, spans = status["messages"] | status["corrections"], status["timeline"]
    if any(totals.values()) or any(any(spans["week"]["counts"][series]) for series in _SERIES):
        yield " " * 13 + "".join(f"{heading:>14}" for heading in [*(f"Last {name}" for name in spans), "Since start"])
        for series, name in _SERIES.items():
            counts = [*(sum(span["counts"][series]) for span in spans.values()), totals[series]]
            yield f"{name:<13}" + "".join(f"{count:>14,}" for count in counts)


def _scores(status: dict[str, Any]) -> Iterator[str]:
    bands = status["scores"]
    if not (used := [index for index, band in enumerate(bands) if band["count"]]):
        return
    thresholds = (f"{name} from {score:g}" for name, score in status["thresholds"].items() if score is not None)
    yield f"Scores since start: {', '.join(thresholds)}"
    most = max(band["count"] for band in bands)
    for band in bands[used[0] : used[-1] + 1]:
        edge = f"below {band['high']:3}" if band["low"] is None else f"from  {band['low']:3}"
        bar = "#" * -(-band["count"] * _BAR_WIDTH // most)  # Rounded up, so that one message shows.
        yield f"{edge}  {band['verdict']:<6}{band['count']:>{len(f'{most:,}') + 2},}  {bar}".rstrip()


def _advice(status: dict[str, Any]) -> Iterator[str]:
    for advice in status["advice"]:
        level, colour = _LEVELS[advice["level"]]
        text = textwrap.fill(f"{level}: {advice['text']}", _WIDTH, subsequent_indent="  ")
        yield click.style(level, fg=colour, bold=True) + text.removeprefix(level)
        yield from (f"    {line}" for line in advice["commands"])
