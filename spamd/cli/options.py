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


class Verbs(click.Group):
    """A command such as `allow`, whose options may also stand before its verb."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        verb = 0
        while verb < len(args) and args[verb].partition("=")[0] in ("--config", "--user", "--json"):
            verb += 2 if args[verb] in ("--config", "--user") else 1
        return super().parse_args(ctx, [*args[verb : verb + 1], *args[:verb], *args[verb + 1 :]])
