"""The web console's files."""

from typing import NamedTuple


class Page(NamedTuple):
    body: bytes
    headers: dict[str, str]


def console_file(path: str) -> Page | None:
    return None
