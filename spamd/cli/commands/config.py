"""spamd config"""

import click

from spamd.cli.options import config_and_json
from spamd.cli.output import print_json
from spamd.settings.describing import describe, example, shown_values
from spamd.settings.editing import change
from spamd.settings.loading import SYSTEM_FILE, find_file, load
from spamd.wording import printable


@click.command()
@click.argument("file", required=False)
@click.option("--example", "as_example", is_flag=True, help="Print an annotated file of the defaults instead.")
@click.option("--set", "changes", metavar="KEY=VALUE", multiple=True, help="Change the file, as in policy.shadow=true.")
@config_and_json
def config_command(file: str | None, as_example: bool, changes: list[str], as_json: bool, config: str | None) -> None:
    """Check the settings, and print each with its meaning and value.

    FILE is the same as --config FILE. Exits 78 if the daemon would refuse them. Passwords are hidden.
    """
    if as_example and as_json:
        raise click.UsageError("The example is YAML. Give --example or --json, not both.")
    if as_example:
        print(example(), end="")
        return
    path = find_file(file or config)
    if changes:
        change(path := path or SYSTEM_FILE, changes)
        if not as_json:
            return
    settings = load(path)
    if as_json:
        print_json(shown_values(settings))
    else:
        print(f"# {printable(path)} is valid." if path else "# There is no settings file, so these are the defaults.")
        print(f"\n{describe(settings)}", end="")
