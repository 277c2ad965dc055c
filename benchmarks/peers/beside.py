"""Count the mistakes of SpamAssassin or Rspamd alone, and with spamd behind it.

Each filter is taught the first half of each kind of mail in a corpus, and scores the second. The old filter has
Debian's rules and default threshold, but no network tests. It runs with its Bayes and without.
Run this under `unshare -n`, after `ip link set lo up`. --keep names a file in which the old filter's verdicts are
kept for the next run.
"""

import argparse
import json
import os
import random
import shutil
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from benchmarks.peers import corpus
from benchmarks.peers.filters import Rspamd, SpamAssassin, Spamd, free_port, post, spamc

_NETWORK_MODULES = "arc asn dkim dmarc fuzzy_check greylist hfilter phishing rbl spf"
_KIND = attrgetter("is_spam", "kind")
_MARKS = {"spamassassin": b"X-Spam-Status: Yes, score=9.0 required=5.0\n", "rspamd": b"X-Spam: Yes\n"}


class WholeSpamAssassin(SpamAssassin):
    """Its Bayes, and the scores that go with it, come into use once it has been taught."""

    def start(self) -> None:
        self.port = free_port()
        self.home.chmod(0o777)
        shutil.copytree("/etc/spamassassin", self.home / "site", ignore=shutil.ignore_patterns("sa-update-*"))
        (self.home / "site/local.cf").write_text(f"bayes_path {self.home}/bayes\nbayes_auto_learn 0\n")
        command = ["/usr/sbin/spamd", "-L", "-x", "-l", "-s", "null", f"--listen=127.0.0.1:{self.port}", "-m", "1"]
        account = ["-u", "nobody"] if os.geteuid() == 0 else []
        self.spawn([*command, f"--siteconfigpath={self.home}/site", *account], self.port)

    def score(self, raw: bytes) -> tuple[float, bool]:
        verdict, _, points, *_ = spamc(self.port, "CHECK", raw).partition(b"Spam: ")[2].split()
        return float(points), verdict == b"True"


class WholeRspamd(Rspamd):
    def start(self) -> None:
        self.port, self.controller, redis = free_port(), free_port(), free_port()
        self.home.chmod(0o777)
        (local := self.home / "local.d").mkdir()
        files = {f"{name}.conf": "enabled = false;" for name in _NETWORK_MODULES.split()} | {
            "options.inc": f'disable_hyperscan = true; dns {{ nameserver = ["127.0.0.1:{free_port()}"]; }}',
            "classifier-bayes.conf": f'servers = "127.0.0.1:{redis}";',
            "worker-normal.inc": f'bind_socket = "127.0.0.1:{self.port}"; count = 1;',
            "worker-controller.inc": f'bind_socket = "127.0.0.1:{self.controller}";',
            "worker-proxy.inc": "enabled = false;",
        }
        for name, text in files.items():
            (local / name).write_text(f"{text}\n")
        self.spawn(["redis-server", "--bind", "127.0.0.1", "--port", str(redis), "--dir", str(self.home)], redis)
        folders = [f"--var={name}={self.home}" for name in ("LOCAL_CONFDIR", "DBDIR", "RUNDIR", "LOGDIR")]
        account = ["-u", "_rspamd", "-g", "_rspamd"] if os.geteuid() == 0 else []
        self.spawn(["rspamd", "-f", *folders, *account], self.controller)

    def score(self, raw: bytes) -> tuple[float, bool]:
        answer = json.loads(post(self.port, "/checkv2", raw)[1].decode(errors="replace"))
        return answer.get("score", 0.0), answer.get("action") in ("add header", "rewrite subject", "reject")


def old_verdicts(name: str, taught: list[corpus.Message], scored: list[corpus.Message]) -> dict[str, list[bool]]:
    with {"spamassassin": WholeSpamAssassin, "rspamd": WholeRspamd}[name]() as old:
        rules = [old.score(message.raw)[1] for message in scored]
        for message in taught:
            old.learn(message.raw, message.is_spam)
        return {"rules": rules, "rules and Bayes": [old.score(message.raw)[1] for message in scored]}


def show(title: str, scored: list[corpus.Message], verdicts: list[bool]) -> None:
    wrong = [message.is_spam for message, verdict in zip(scored, verdicts, strict=True) if verdict != message.is_spam]
    print(f"{title:40} lost {wrong.count(False):4}  missed {wrong.count(True):4}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("filter", choices=_MARKS)
    parser.add_argument("--corpus", default="modern")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    taught, scored = list[corpus.Message](), list[corpus.Message]()
    for _, group in groupby(sorted(corpus.load(options.corpus), key=_KIND), _KIND):
        messages = list(group)
        taught += messages[: len(messages) // 2]
        scored += messages[len(messages) // 2 :]
    random.Random(1).shuffle(taught)
    is_kept = options.keep and options.keep.exists()
    old = json.loads(options.keep.read_text()) if is_kept else old_verdicts(options.filter, taught, scored)
    if options.keep:
        options.keep.write_text(json.dumps(old))

    spam = sum(message.is_spam for message in scored)
    print(f"{len(scored) - spam} good messages and {spam} spam")
    with Spamd(policy={"other_filter": options.filter}) as ours:
        for message in taught:
            ours.learn(message.raw, message.is_spam)
        # Some of the mail bears the marks of the filters that it once passed, so this header goes on top.
        unmarked = [ours.score(b"X-Spam-Status: No\nX-Spam: No\n" + message.raw)[1] for message in scored]
        marked = [ours.score(_MARKS[options.filter] + message.raw)[1] for message in scored]
    show("spamd alone", scored, unmarked)
    for title, flags in old.items():
        show(f"its {title} alone", scored, flags)
        together = [flagged if flag else plain for flag, flagged, plain in zip(flags, marked, unmarked, strict=True)]
        show(f"its {title}, with spamd", scored, together)


if __name__ == "__main__":
    main()
