"""Print for people and for scripts."""

import sys
from typing import Any

import msgspec


def printable(text: str) -> str:
    """Spell out the characters that could drive a terminal, break a line or reverse its direction."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_json(value: object) -> None:
    """Print one line of ASCII, which is safe for a terminal too."""
    import json

    print(json.dumps(msgspec.to_builtins(value)))


def warn(text: str) -> None:
    print("spamd:", *map(printable, text.splitlines()[:1]), file=sys.stderr)
    for line in text.splitlines()[1:]:
        print(printable(line), file=sys.stderr)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def verdict_line(answer: dict[str, Any]) -> str:
    return f"{answer['verdict']} score={answer['score']:.1f} rule={answer['rule']}"
