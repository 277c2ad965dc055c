"""Write the fixtures of today's format, which every later release must open: `python -m tests.store.pin_format`."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import msgspec

from spamd.learning import requests
from spamd.learning.shared_memory import SLOT_BITS
from spamd.mailboxes.files import read_messages
from spamd.store.journal import FORMAT
from spamd.store.listing import Listing
from spamd.store.tables import LISTINGS
from tests.learning.node import Node

SAMPLE = Path(__file__).parents[2] / "corpora" / "sample"
_SENT = b"From: sales@example.org\nTo: buyer@shop.example\nMessage-ID: <1@example.org>\n\nOur offer.\n"
_PROBES = [
    b"From: buyer@shop.example\nIn-Reply-To: <1@example.org>\n\nWe accept.\n",
    b"From: news@offers.example\n\nOn the site's deny list.\n",
    b"From: news@eu.deals.example\n\nOn one user's deny list.\n",
]
_FAR_FUTURE = 1 << 40


def sample(name):
    return [item.raw for item in read_messages(str(SAMPLE / f"{name}.mbox"), 1 << 20)]


def correspondents(node):
    """As today's code hashes them."""
    return list(node.judge.correspondence.of_sent(_SENT, "sales", None))


def described(node):
    """All that the store holds, and what it makes of some mail, as JSON would give it back."""
    verdicts = {user: [node.verdict(raw, user) for raw in sample("demo") + _PROBES] for user in ("", "sales")}
    return msgspec.to_builtins(
        {
            "digest": node.digest,
            "lessons": node.history().entries,
            "listings": [list(msgspec.structs.astuple(row)) for row in node.writer.journal.rows(LISTINGS)],
            "rules": {user: [verdict.rule for verdict in each] for user, each in verdicts.items()},
            "log_odds": {user: [round(verdict.log_odds, 4) for verdict in each] for user, each in verdicts.items()},
        }
    )


def pin(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as state:
        node = Node(Path(state), slot_bits=SLOT_BITS)
        _teach(node)
        (folder / "expected.json").write_text(json.dumps(described(node), indent=1) + "\n")
        node.back_up(folder / "backup")
        node.stop()
        shutil.copyfile(Path(state, "journal.db"), folder / "journal.db")


def _teach(node):
    """Every kind of row."""
    for ham, spam in zip(sample("ham"), sample("spam"), strict=True):
        node.learn_all([ham], "ham", source="import")
        node.learn_all([spam], "spam", source="import")
    first, second, third = sample("demo")
    node.learn_all([first], "ham", "営業", observed=True, source="sweep")
    node.learn_all([second], "spam", "(traps)", observed=True, source="trap")
    for label in ("ham", "spam"):
        node.learn_all([third], label, "sales", source="socket")
    entries = [("deny", "", "offers.example"), ("deny", "sales", "*@*.deals.example"), ("allow", "", "mill.example")]
    lasting = [msgspec.structs.replace(listing, expires=_FAR_FUTURE) for listing in correspondents(node)]
    node.ask(requests.AddListings([*(Listing(0, *entry, 0) for entry in entries), *lasting]))


if __name__ == "__main__":
    if (target := Path(__file__).with_name(f"format{FORMAT}")).exists():
        sys.exit(f"{target} exists. The fixtures of a released format must never be made anew.")
    pin(target)
    print(f"Wrote {target}.")
