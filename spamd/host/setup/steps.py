"""What `spamd setup` prints: steps that read as instructions and run as a shell script."""

import os
import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

from msgspec import Struct

from spamd.wording import printable


class File(Struct, frozen=True):
    path: str
    content: str
    mode: str = "644"
    append: bool = False


class Step(Struct, frozen=True):
    """The files are written before the commands run."""

    note: str
    commands: Sequence[str] = ()
    files: Sequence[File] = ()
    settings: dict[str, Any] = {}  # What spamd's own file must say after this step.
    by_hand: bool = False  # The script cannot do this for the administrator.


def template(name: str, **values: object) -> str:
    """Fill in each @NAME@, since every language here has its own use for $ and braces."""
    text = files(__package__).joinpath("templates", name).read_text()
    return re.sub(r"@([A-Z_]+)@", lambda found: str(values[found[1].lower()]), text)


def script(steps: Sequence[Step]) -> str:
    return "\n\n".join("\n".join(_lines(step)) for step in steps)


def _lines(step: Step) -> Iterator[str]:
    for line in (f"BY HAND: {step.note}" if step.by_hand else step.note).splitlines():
        is_example = line.startswith(" ")
        for part in [line] if is_example else textwrap.wrap(line, 98, break_long_words=False, break_on_hyphens=False):
            yield f"# {printable(part)}"
    for folder in dict.fromkeys(os.path.dirname(file.path) for file in step.files if not file.append):
        yield f"mkdir -p -m 755 {shlex.quote(folder)}"
    for file in step.files:
        path = shlex.quote(file.path)
        yield f"cat {'>>' if file.append else '>'} {path} <<'END_OF_FILE'\n{file.content}END_OF_FILE"
        if not file.append:
            yield f"chmod {file.mode} {path}"
    yield from step.commands
