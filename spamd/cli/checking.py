"""The work of `spamd check`, apart from click, which hooks cannot wait for."""

import os
import sys
from collections.abc import Sequence

from spamd.cli.client import Client
from spamd.cli.messages import answers, read_paths
from spamd.cli.output import print_json, printable, verdict_line, warn
from spamd.mail.mailboxes import Item
from spamd.settings.loading import load

_UNSCANNED = {"verdict": "unsure", "score": 0.0, "log_odds": 0.0, "rule": "UNSCANNED"}


def check(paths: Sequence[str], user: str | None, as_json: bool, config: str | None) -> None:
    settings = load(config)
    too_large = Item.too_large("", 0, settings.max_message_bytes).problem
    labels = set()
    for item, answer in answers(Client(settings), "check", read_paths(paths, settings.max_message_bytes), user):
        verdict = _UNSCANNED if item.problem == too_large else answer
        labels.add(verdict.get("verdict"))
        if as_json:
            print_json({"path": item.origin, **verdict} | ({"problem": item.problem} if item.problem else {}))
        elif verdict:
            print(f"{printable(item.origin)}: " * (item.origin != "-") + verdict_line(verdict))
        if item.problem:
            warn(f"{printable(item.origin)}: {item.problem}; not scanned.")
    if not labels:
        warn("Found no messages.")
    sys.exit(os.EX_DATAERR if None in labels else int("spam" in labels))
