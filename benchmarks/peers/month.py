"""A month at a site whose twenty users read, delete and sometimes report their mail, and nobody tends the filter.

Four fifths of a corpus arrive over twenty days. Half of the users report 80% of the spam that reaches them. The rest
of it is deleted or left unread, but 5% is read and kept. Users rescue 60% of the good mail that lands in Junk, and
read and keep 60% of the rest. Reports reach the filter each evening.

new      the mailboxes start empty, and are swept each night
switch   they already hold the first fifth, well sorted, and are swept before the first day and each night
reports  an administrator teaches the first fifth, and after that only reports come
narrow   an administrator teaches only the spam and people's mail of that fifth. The mailboxes are swept each night,
         and users rescue just 10%. Only for corpora whose index gives each message's kind

spamd is swept with `spamd sweep ROOT`. Other filters, and spamd under --cron, get what the usual nightly script gives:
read mail in the inbox as ham, and all of Junk as spam. lost is good mail sent to Junk and missed is spam delivered,
in percent under default settings, and the last line gives their means over the corpora.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import time
from collections import Counter
from pathlib import Path

from benchmarks.peers import corpus
from benchmarks.peers.filters import FILTERS, Filter, Spamd, spamc

WAYS = ("new", "switch", "reports", "narrow")
USERS = [f"user{number}" for number in range(20)]
DAYS = 20


def evenly_mixed(messages: list[corpus.Message]) -> list[corpus.Message]:
    """Keep each kind in its order, and spread it over the whole month."""
    sizes, seen, places = Counter((m.is_spam, m.kind) for m in messages), Counter(), []
    for number, message in enumerate(messages):
        kind = message.is_spam, message.kind
        places.append((seen[kind] / sizes[kind], number))
        seen[kind] += 1
    return [messages[number] for _, number in sorted(places)]


class Site:
    """Maildirs at ROOT/USER/Maildir. Every file is days old by the time that it is swept."""

    def __init__(self, running: Filter, cron: bool) -> None:
        self.running, self.root, self.files = running, running.home / "mail", 0
        self.is_spamd = isinstance(running, Spamd)
        self.cron = cron or not self.is_spamd
        self.unswept: list[tuple[bytes, bool]] = []
        for user in USERS:
            for folder in ("", ".Junk", ".Trash"):
                for part in ("cur", "new", "tmp"):
                    (self.root / user / "Maildir" / folder / part).mkdir(parents=True, exist_ok=True)

    def deliver(self, raw: bytes, user: str) -> tuple[bool, bytes]:
        """Return whether it goes to Junk, and the copy that the user gets."""
        if self.is_spamd:
            head, _, marked = spamc(self.running.port, "PROCESS", raw, f"User: {user}").partition(b"\r\n\r\n")
            if b"Spam: " not in head:
                raise RuntimeError(f"no verdict: {head[:200]!r}")
            return b"Spam: True" in head, marked
        return self.running.score(raw)[1], raw

    def report(self, raw: bytes, user: str, is_spam: bool) -> None:
        if self.is_spamd:
            self.running.call(f"/v1/learn/{'spam' if is_spam else 'ham'}?user={user}", raw)
        else:
            self.running.learn(raw, is_spam)

    def keep(self, raw: bytes, user: str, folder: str, read: bool, reported: bool = False) -> None:
        self.files += 1
        arrived = int(time.time()) - 30 * 86400 + self.files * 60
        path = self.root / user / "Maildir" / folder / "cur" / f"{arrived}.M{self.files}.bench:2,{'S' * read}"
        path.write_bytes(raw)
        os.utime(path, (arrived, arrived))
        if not reported and (folder == ".Junk" or (read and not folder)):
            self.unswept.append((raw, folder == ".Junk"))

    def sweep(self) -> None:
        if self.cron:
            for raw, is_spam in self.unswept:
                self.running.learn(raw, is_spam)
            self.unswept.clear()
        else:
            line = [*self.running.command, "sweep", str(self.root), "--config", str(self.running.config)]
            if (done := subprocess.run(line, capture_output=True, stdin=subprocess.DEVNULL)).returncode:
                raise RuntimeError(f"spamd sweep exited {done.returncode}: {done.stderr[-200:]!r}")


def measure(name: str, corpus_name: str, way: str, cron: bool = False) -> dict[str, float]:
    with FILTERS[name]() as running:
        return live_through(Site(running, cron), evenly_mixed(corpus.load_modernised(corpus_name)), way)


def live_through(site: Site, messages: list[corpus.Message], way: str, seed: int = 1) -> dict[str, float]:
    dice = random.Random(seed)
    owners = dice.choices(USERS, [1 / rank for rank in range(1, len(USERS) + 1)], k=len(messages))
    first, mistakes = len(messages) // 5, Counter()
    for message, user in zip(messages[:first], owners, strict=False):
        if way == "reports" or (way == "narrow" and (message.is_spam or message.kind == "people")):
            site.running.learn(message.raw, message.is_spam)
        elif way == "switch":
            site.keep(message.raw, user, ".Junk" * message.is_spam, read=not message.is_spam)
    if way == "switch":
        site.sweep()
    each_day = -(-(len(messages) - first) // DAYS)
    for start in range(first, len(messages), each_day):
        today = list(zip(messages, owners, strict=False))[start : start + each_day]
        for message, user, junked, copy in [(m, user, *site.deliver(m.raw, user)) for m, user in today]:
            acts, reads = dice.random(), dice.random()
            mistakes[message.is_spam] += junked != message.is_spam
            reports = 0.8 * (USERS.index(user) % 2 == 0) if message.is_spam else 0.1 if way == "narrow" else 0.6
            if junked != message.is_spam and acts < reports:
                site.report(copy, user, message.is_spam)
                site.keep(copy, user, ".Junk" * message.is_spam, read=True, reported=True)
            elif junked:
                site.keep(copy, user, ".Junk", read=False)
            elif reads < (0.05 if message.is_spam else 0.6):
                site.keep(copy, user, "", read=True)
            else:
                site.keep(copy, user, dice.choice(["", ".Trash"]), read=False)
        if way != "reports":
            site.sweep()
    arrived = Counter(message.is_spam for message in messages[first:])
    return {
        "lost": round(100 * mistakes[False] / arrived[False], 2),
        "missed": round(100 * mistakes[True] / arrived[True], 1),
    }


def compare(name: str, corpora: list[str], ways: list[str], cron: bool = False) -> dict[str, dict[str, float]]:
    means = {}
    for way in ways:
        usable = [each for each in corpora if way != "narrow" or corpus.load(each)[0].kind]
        rows = [measure(name, corpus_name, way, cron) for corpus_name in usable]
        for corpus_name, row in zip(usable, rows, strict=False):
            print(name, way, Path(corpus_name).name, json.dumps(row), flush=True)
        if rows:
            means[way] = {key: round(statistics.mean(row[key] for row in rows), 2) for key in ("lost", "missed")}
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--filter", default="spamd", choices=FILTERS)
    parser.add_argument("--corpora", nargs="+", default=["spamassassin", "enron1", "enron2", "modern"])
    parser.add_argument("--ways", nargs="+", default=WAYS, choices=WAYS)
    parser.add_argument("--cron", action="store_true")
    args = parser.parse_args()
    print(json.dumps(compare(args.filter, args.corpora, args.ways, args.cron)))


if __name__ == "__main__":
    main()
