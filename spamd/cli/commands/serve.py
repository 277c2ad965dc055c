"""spamd serve"""

import os
import sys

import click

from spamd.cli.options import config_option
from spamd.daemon.supervisor import serve


@click.command()
@config_option
def serve_command(config: str | None) -> None:
    """Run the daemon in the foreground, logging to standard error.

    SIGHUP reloads the settings. SIGTERM or Ctrl-C stops it once the mail in flight is done.
    """
    code = serve(config)
    sys.exit(os.EX_SOFTWARE if code == 1 else code)  # 1 means spam.
