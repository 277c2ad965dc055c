"""The work of `spamd learn`, apart from click, which hooks cannot wait for."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import chain

from spamd.cli.client import Client
from spamd.cli.messages import answers, peek, read_paths
from spamd.cli.tally import Tally
from spamd.errors import SpamdError
from spamd.mail.mailboxes import total_bytes
from spamd.settings.loading import load


def learn(
    label: str,
    paths: Sequence[str],
    user: str | None,
    as_json: bool,
    config: str | None,
    *,
    dry_run: bool = False,
    password_file: str | None = None,
    ca_file: str | None = None,
    from_start: bool = False,
) -> None:
    settings = load(config)
    client, limit = Client(settings), settings.max_message_bytes
    urls = [path for path in paths if path.lower().startswith(("imap://", "imaps://"))]
    files = [path for path in paths if path not in urls]
    items = read_paths(files, limit) if files or not urls else iter(())
    with ExitStack() as stack:
        folders = []
        if urls:
            from spamd.cli.imap_folders import Bookmarks, open_folders  # TLS is slow to import.

            bookmarks = Bookmarks(settings, label, user, from_start=from_start, dry_run=dry_run)
            folders = stack.enter_context(open_folders(urls, password_file, ca_file, bookmarks))
        are_several, items = peek(chain(items, *(folder.messages(limit) for folder in folders)))

        def size() -> int:
            return sum(map(total_bytes, files)) + sum(folder.total_bytes() for folder in folders)

        if dry_run:
            tally = Tally("readable", as_json=as_json)
            results = ((item, {"outcome": "readable"} if item.raw else {}) for item in items)
            tally.run(results, size if are_several else None)
        else:
            tally = Tally("learned", "relabelled", "duplicate", as_json=as_json)
            tally.run(answers(client, f"learn/{label}", items, user), size if are_several else None)
            for folder in folders:
                folder.advance()
    tally.require_a_message()
    if dry_run and not as_json:
        print("This was a dry run: nothing was taught.", file=sys.stderr)
    elif are_several and not as_json:
        _say_what_is_needed(client)


def _say_what_is_needed(client: Client) -> None:
    with suppress(SpamdError):  # Only the administrator may ask, and the lessons are safe either way.
        if needs := [f"{count} more {label}" for label, count in client.call("status")["needs"].items() if count]:
            print(f"The model needs {' and '.join(needs)} before it calls anything spam.", file=sys.stderr)
