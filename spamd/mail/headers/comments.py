"""Blank out a structured header's comments and quoted text, where a sender may write anything."""

import re

_SPECIAL = re.compile(r'\\.|[()"]', re.S)


def masked(value: str) -> str:
    """Return text of the same length, with spaces for each comment and underscores between each pair of quotes.

    A comment or quote that is never closed stays as it is, and so does all that follows it.
    """
    pieces: list[str] = []
    kept = opened = depth = 0
    is_quoted = False
    for special in _SPECIAL.finditer(value):
        mark, at = special[0], special.start()
        if is_quoted:
            if mark == '"':
                pieces += value[kept : opened + 1], "_" * (at - opened - 1)
                kept, is_quoted = at, False
        elif depth:
            depth += (mark == "(") - (mark == ")")
            if not depth:
                pieces += value[kept:opened], " " * (at + 1 - opened)
                kept = at + 1
        elif mark == '"':
            opened, is_quoted = at, True
        elif mark == "(":
            opened, depth = at, 1
    return "".join(pieces) + value[kept:]
