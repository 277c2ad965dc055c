"""The command line."""

import sys


def main() -> None:
    from spamd.daemon.supervisor import serve

    sys.exit(serve(sys.argv[3]))
