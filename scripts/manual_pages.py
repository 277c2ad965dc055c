"""Write the package's manual pages into a folder, from each command's help and the example settings."""

import sys
from pathlib import Path

import click

from spamd import __version__
from spamd.cli.group import _spamd
from spamd.settings.describing import example

MANUAL = "The manual starts at /usr/share/doc/spamd-bayes/README.md."


def page(name: str, section: int, summary: str, text: str) -> str:
    lines = ["\\&" + line.replace("\\", "\\e").replace("-", "\\-") for line in text.splitlines()]
    head = [f'.TH {name.upper()} {section} "" "spamd {__version__}"', ".SH NAME", f"{name} \\- {summary}"]
    return "\n".join([*head, ".SH DESCRIPTION", ".nf", *lines, ".fi", ".SH SEE ALSO", MANUAL, ""])


def helps(command: click.Command, words: str, *, with_verbs: bool) -> list[str]:
    context = click.Context(command, info_name=words, terminal_width=72)
    found = [command.get_help(context)]
    if with_verbs and isinstance(command, click.Group):
        for name, verb in command.commands.items():
            found += helps(verb, f"{words} {name}", with_verbs=True)
    return found


def pages() -> dict[str, str]:
    overview = "\n\n".join([*helps(_spamd, "spamd", with_verbs=False), "Each has a page, such as spamd-setup(1)."])
    found = {
        "spamd-bayes.1": page("spamd-bayes", 1, "naive Bayes spam filter", overview),
        "spamd.yaml.5": page("spamd.yaml", 5, "the settings of spamd-bayes, with their defaults", example()),
    }
    context = click.Context(_spamd)
    for name in _spamd.list_commands(context):
        command = _spamd.get_command(context, name)
        text = "\n\n".join(helps(command, f"spamd {name}", with_verbs=True))
        found[f"spamd-{name}.1"] = page(f"spamd-{name}", 1, command.get_short_help_str(100), text)
    return found


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in pages().items():
        (folder / name).write_text(content)
