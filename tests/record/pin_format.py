"""Write a record in today's format, which every later release must open: `python -m tests.record.pin_format`."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from spamd.record.database import FORMAT, load, visiting
from spamd.record.searching import Query, matching
from tests.daemon_process import Daemon
from tests.sample_mail import train
from tests.store.pin_format import sample

_MARKED = (
    b"Authentication-Results: mx; dkim=pass header.d=shop.example\nX-Spam-Status: Yes, score=6.1 required=5.0\n"
    b"From: Shop <post@shop.example>\nSubject: Rechnung\nMessage-ID: <7@shop.example>\nContent-Type: text/html\n\n"
    b"<a href='https://pay.example/7'>shop.example</a>"
)


def facts(path):
    with visiting(path) as db:
        return [
            [x.id, x.interface, x.sender, x.subject, x.users, x.others, x.shadow, x.origin.vouched, x.verdict.score]
            for x in load(db, matching(db, Query(), []))
        ]


def pin(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as home:
        with Daemon(home, policy={"authserv_ids": ["mx"]}) as daemon:
            train(daemon)
            for raw in [*sample("demo"), _MARKED]:
                daemon.call("/v1/check?user=sales", raw)
        (folder / "expected.json").write_text(json.dumps(facts(daemon.state / "verdicts.db"), indent=1) + "\n")
        shutil.copyfile(daemon.state / "verdicts.db", folder / "verdicts.db")


if __name__ == "__main__":
    if (target := Path(__file__).with_name(f"format{FORMAT}")).exists():
        sys.exit(f"{target} exists. The fixtures of a released format must never be made anew.")
    pin(target)
    print(f"Wrote {target}.")
