"""The options that many commands share."""

import click


def _named(context: click.Context, option: click.Parameter, user: str | None) -> str | None:
    # More likely an unset variable in a script than a wish to act for the whole site.
    if user is not None and not user.strip():
        raise click.BadParameter("the name is empty. Name a user, or leave the option out.")
    return user


config_option = click.option(
    "--config", metavar="FILE", help="The settings. Default: $SPAMD_CONFIG, then /etc/spamd/spamd.yaml."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
user_option = click.option("--user", metavar="NAME", callback=_named, help="Act for this login or address.")
paths_argument = click.argument("paths", metavar="[PATH]...", nargs=-1)
