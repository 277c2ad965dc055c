"""The group of commands. Command NAME is `command` in commands/NAME.py, which is imported only when it runs."""

import os
from importlib import import_module

import click
from click.shell_completion import CompletionItem

from spamd import __version__
from spamd.cli import completion

_COMMANDS = {
    "Filter": {
        "serve": "Run the daemon.",
        "check": "Say whether messages are spam.",
        "explain": "Show why a message gets its verdict.",
        "find": "Find the verdicts that recent mail got.",
        "compare": "Show where spamd and another filter disagreed.",
        "status": "Show whether it is ready, and how it is doing.",
    },
    "Teach": {
        "sweep": "Learn from how users have filed their mail.",
        "learn": "Teach ham or spam from files, mailboxes or IMAP.",
        "forget": "Take back what messages taught.",
        "history": "List lessons.",
        "undo": "Remove lessons by user, time or source.",
        "evaluate": "Measure accuracy on your own mail.",
    },
    "Lists": {"allow": "Edit the senders who are never spam.", "deny": "Edit the senders who are always spam."},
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


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in _COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"spamd.cli.commands.{cmd_name}").command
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
    if os.environ.get(completion.VARIABLE):
        completion.complete(_spamd)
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
