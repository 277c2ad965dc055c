"""What `spamd setup` prints: steps that read as instructions and run as a shell script."""

import os
import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from msgspec import Struct

from spamd.wording import printable

COPY = ".before-spamd"  # Ends the name of a file as it was before set-up first changed it.


class File(Struct, frozen=True):
    path: str
    content: str
    mode: str = "644"


class Step(Struct, frozen=True):
    """The files are written before the commands run."""

    note: str
    commands: Sequence[str] = ()
    files: Sequence[File] = ()
    edits: Sequence[str] = ()  # The files that the commands change.
    settings: dict[str, Any] = {}  # What spamd's own file must say after this step.
    by_hand: bool = False  # The script cannot do this for the administrator.


def template(name: str, /, **values: object) -> str:
    """Fill in each @NAME@, since every language here has its own use for $ and braces."""
    text = files(__package__).joinpath("templates", name).read_text()
    return re.sub(r"@([A-Z_]+)@", lambda found: str(values[found[1].lower()]), text)


def script(steps: Sequence[Step]) -> str:
    return "\n\n".join("\n".join(_lines(step)) for step in steps)


def _would_change(file: File) -> bool:
    return os.access(file.path, os.R_OK) and Path(file.path).read_bytes() != file.content.encode()


def _lines(step: Step) -> Iterator[str]:
    for line in (f"BY HAND: {step.note}" if step.by_hand else step.note).splitlines():
        is_example = line.startswith(" ")
        for part in [line] if is_example else textwrap.wrap(line, 98, break_long_words=False, break_on_hyphens=False):
            yield f"# {printable(part)}"
    for folder in dict.fromkeys(os.path.dirname(file.path) for file in step.files):
        yield f"mkdir -p -m 755 {shlex.quote(folder)}"
    for path in map(shlex.quote, [*step.edits, *(file.path for file in step.files if _would_change(file))]):
        yield f"[ ! -e {path} ] || [ -e {path}{COPY} ] || cp -p {path} {path}{COPY}"
    for file in step.files:
        path = shlex.quote(file.path)
        yield f"cat > {path} <<'END_OF_FILE'\n{file.content}END_OF_FILE"
        yield f"chmod {file.mode} {path}"
    yield from step.commands
