"""The table of commands. Each is NAME_command in a file of commands/, which is imported only when it runs."""

import os
from importlib import import_module

import click
from click.shell_completion import CompletionItem, get_completion_class

from spamd import __version__
from spamd.errors import BadInput

_COMMANDS = {
    "Filter": {
        "serve": "Run the daemon.",
        "check": "Say whether messages are spam.",
        "explain": "Show why a message gets its verdict.",
        "find": "Find the verdicts that recent mail got.",
        "compare": "Show where spamd and another filter disagreed.",
        "status": "Show whether it is ready, and how it is doing.",
        "monthly": "Count each domain's mail, spam and corrections.",
    },
    "Teach": {
        "sweep": "Learn from how users have filed their mail.",
        "learn": "Teach ham or spam from files, mailboxes or IMAP.",
        "forget": "Take back what messages taught.",
        "history": "List lessons.",
        "undo": "Remove lessons by user, time or source.",
        "evaluate": "Measure accuracy on your own mail.",
    },
    "Get mail back": {
        "release": "Put mail from Junk or the hold queue into the inbox.",
        "summary": "Mail users what in their Junk is worth a look.",
    },
    "Lists": {"allow": "Edit the senders whose mail is spared.", "deny": "Edit the senders whose mail is spam."},
    "Look after": {
        "setup": "Connect a mail server, go live after a trial, or disconnect.",
        "config": "Check the settings, and print them with their meanings.",
        "doctor": "Find faults in the installation.",
        "spool": "Teach the reports that were kept while the daemon was away.",
        "backup": "Save all lessons to one file.",
        "restore": "Put a backup in place of the store.",
        "repair": "Keep what is whole in a damaged store.",
        "user": "List, rename or erase users.",
    },
    "Try": {"demo": "See it learn and filter, with no set-up."},
}
_SHARED_FILES = {
    "explain": "check",
    "compare": "find",
    "forget": "learn",
    "undo": "history",
    "allow": "lists",
    "deny": "lists",
    "repair": "restore",
    "summary": "release",
}
_COMPLETE_VARIABLE = "_SPAMD_COMPLETE"


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in _COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = import_module(f"spamd.cli.commands.{_SHARED_FILES.get(cmd_name, cmd_name)}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        command.name = cmd_name
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """From the table, since importing every command would take a second."""
        commands = [(name, summary) for section in _COMMANDS.values() for name, summary in section.items()]
        found = [CompletionItem(name, help=summary) for name, summary in commands if name.startswith(incomplete)]
        return found + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:8}", summary) for name, summary in section.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="spamd %(version)s")
def _spamd() -> None:
    """A naive Bayes spam filter that learns at once and can undo bad training.

    Start with `spamd demo`. `spamd COMMAND --help` describes a command.
    """


def run(arguments: list[str]) -> int:
    """Click's own `main` would exit with 1, which means spam."""
    if os.environ.get(_COMPLETE_VARIABLE):
        _complete(_spamd)
        return os.EX_OK
    try:
        with _spamd.make_context("spamd", arguments) as context:
            _spamd.invoke(context)
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.ClickException as error:
        error.show()
        return os.EX_USAGE
    except click.Abort:
        raise KeyboardInterrupt from None
    return os.EX_OK


def _complete(group: click.Group) -> None:
    """As click does it, but with file names wherever nothing else is offered."""
    shell, _, action = os.environ[_COMPLETE_VARIABLE].partition("_")
    if not (kind := get_completion_class(shell)) or action not in ("source", "complete"):
        raise BadInput(f"Set {_COMPLETE_VARIABLE} to bash_source, zsh_source or fish_source.")
    completer = kind(group, {}, "spamd", _COMPLETE_VARIABLE)
    if action == "source":
        print(completer.source())
        return
    words, begun = completer.get_completion_args()
    items = completer.get_completions(words, begun) or [CompletionItem(begun, type="file")]
    print("\n".join(map(completer.format_completion, items)))
