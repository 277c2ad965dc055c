"""Ask before removing what cannot be brought back."""

import sys

import click


def confirmed(removed: str, otherwise: str) -> bool:
    """`otherwise` begins the sentence that says nothing happened."""
    if not sys.stdin.isatty():
        raise click.UsageError(f"{otherwise}: there is no terminal to ask on. Add --yes to remove {removed}.")
    if not (agreed := click.confirm(f"Remove {removed}?", err=True)):
        click.echo(f"{otherwise}.", err=True)
    return agreed
