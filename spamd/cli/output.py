"""Print for people and for scripts, and ask before what cannot be undone."""

import json
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import click
import msgspec

from spamd.wording import printable


def print_json(value: object) -> None:
    """Print one line of ASCII, which is safe for a terminal too."""
    print(json.dumps(msgspec.to_builtins(value)))


def print_result(as_json: bool, value: object, text: str | Iterable[str]) -> None:
    """`text` may be given as lines."""
    if as_json:
        print_json(value)
    else:
        for line in [text] if isinstance(text, str) else text:
            print(line)


def warn(text: str) -> None:
    print("spamd:", *map(printable, text.splitlines()[:1]), file=sys.stderr)
    for line in text.splitlines()[1:]:
        print(printable(line), file=sys.stderr)


def bulleted(sentences: list[str]) -> str:
    wrapper = textwrap.TextWrapper(100, "  - ", "    ", break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(printable(sentence)) for sentence in sentences)


def verdict_line(answer: dict[str, Any]) -> str:
    return f"{answer['verdict']} score={answer['score']:.1f} rule={answer['rule']}"


def score_change(receipt: dict[str, Any]) -> str:
    return f"Score: {receipt['score_before']:.1f} points before, {receipt['score_after']:.1f} after."


@contextmanager
def progress(
    title: str, total: Callable[[], int] | None, *, counts_messages: bool = True
) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each message's part of the total. Only a terminal is shown a bar."""
    if not (total and sys.stderr.isatty()):
        yield lambda part: None
        return
    from rich.console import Console
    from rich.progress import Progress

    counted = "{task.fields[messages]:,} messages" if counts_messages else "{task.completed:,} of {task.total}"
    with Progress(*Progress.get_default_columns(), counted, console=Console(stderr=True), transient=True) as bar:
        task, messages = bar.add_task(title, total=total() or None, messages=0), count(1)
        yield lambda part: bar.update(task, advance=part, messages=next(messages))


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def confirmed(removed: str, otherwise: str) -> bool:
    """`otherwise` begins the sentence that says nothing happened."""
    if not sys.stdin.isatty():
        raise click.UsageError(f"{otherwise}: there is no terminal to ask on. Add --yes to remove {removed}.")
    if not (agreed := click.confirm(f"Remove {removed}?", err=True)):
        click.echo(f"{otherwise}.", err=True)
    return agreed
