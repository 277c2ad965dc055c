"""Shell completion, as click does it, but with file names wherever nothing else is offered."""

import os

import click
from click.shell_completion import CompletionItem, get_completion_class

from spamd.errors import BadInput

VARIABLE = "_SPAMD_COMPLETE"


def complete(group: click.Group) -> None:
    shell, _, action = os.environ[VARIABLE].partition("_")
    if not (kind := get_completion_class(shell)) or action not in ("source", "complete"):
        raise BadInput(f"Set {VARIABLE} to bash_source, zsh_source or fish_source.")
    completer = kind(group, {}, "spamd", VARIABLE)
    if action == "source":
        print(completer.source())
        return
    words, begun = completer.get_completion_args()
    items = completer.get_completions(words, begun) or [CompletionItem(begun, type="file")]
    print("\n".join(map(completer.format_completion, items)))
