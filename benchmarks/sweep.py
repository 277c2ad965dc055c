"""Sweep 200 Maildirs with a million messages, twice, while timing scans. As root, --dovecot reads them through Dovecot.

python -m benchmarks.sweep [--dovecot] [MESSAGES]
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from email.utils import formatdate
from pathlib import Path

from benchmarks.rig import cpu_seconds, message, scratch_daemon, seconds
from tests.daemon_process import SPAMD
from tests.peers.dovecot_stores import DovecotStores
from tests.peers.spamc_client import ask

USERS = [f"user{number}" for number in range(200)]
FOLDERS = ["", ".Junk", ".Archive", ".Sent", "", ".Junk", "", ".Archive", "", ".Archive"]
OWN = 300  # Each user's newest messages are their own. Older ones are hard links to a pool, which cost no disk.
POOL = 1000


def fill(root, messages, pool):
    """Mailboxes differ a hundredfold in size."""
    weights = [1 / (rank + 2) for rank in range(len(USERS))]
    for user, weight in zip(USERS, weights, strict=True):
        folders = [root / user / "Maildir" / name / "cur" for name in FOLDERS]
        for folder in folders:
            for part in "cur", "new", "tmp":
                (folder.parent / part).mkdir(parents=True, exist_ok=True)
        for number in range(round(messages * weight / sum(weights))):
            path = f"{folders[number % len(FOLDERS)]}/{2_000_000_000 - number}.M{number}.bench:2,S"
            if number < OWN:
                shared = Path(pool[(number + OWN * USERS.index(user)) % POOL]).read_bytes()
                write(
                    path,
                    f"Date: {formatdate()}\r\nCc: {number}@{user}.example\r\n".encode() + shared,
                    days_old=4 + number / 10,
                )
            else:
                os.link(pool[number % POOL], path)


def write(path, raw, days_old):
    Path(path).write_bytes(raw)
    os.utime(path, (arrived := time.time() - days_old * 86400, arrived))


def make_pool(folder):
    folder.mkdir()
    for number in range(POOL):
        is_spam = FOLDERS[number % len(FOLDERS)] == ".Junk"
        write(folder / str(number), message(2 * number + is_spam, 7000), days_old=40 + number)
    return [str(folder / str(number)) for number in range(POOL)]


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def sweep(name, daemon, arguments):
    """Scan 50 messages a second meanwhile."""
    raws, times = [message(10**6 + n, 3000) for n in range(100)], []
    began, ours, daemons = time.perf_counter(), children_cpu(), cpu_seconds(daemon)
    command = [*SPAMD, "sweep", *arguments, "--json", "--config", daemon.config]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            times.append(seconds(ask, daemon.ports["spamc"], "CHECK", raws[len(times) % len(raws)]))
            time.sleep(0.02)
        outcome = json.load(process.stdout)
    assert process.returncode == 0
    p99 = sorted(times)[len(times) * 99 // 100]
    print(
        f"{name}: {time.perf_counter() - began:.1f} s; CPU {children_cpu() - ours:.1f} s and the daemon's "
        f"{cpu_seconds(daemon) - daemons:.1f} s; load {os.getloadavg()[0]:.1f}; scans' p99 {p99 * 1000:.1f} ms; "
        f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MB\n  {outcome}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("messages", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--dovecot", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spamd-")))
        home.chmod(0o755)
        root = home / "dovecot" / "mail"
        arguments = [root]
        if options.dovecot:
            dovecot = DovecotStores(home / "dovecot")
            (dovecot.home / "users").write_text("".join(f"{user}:::::::\n" for user in USERS))
            arguments = ["--dovecot-config", dovecot.file]
        fill(root, options.messages, make_pool(home / "pool"))
        if options.dovecot:
            subprocess.run(["chown", "-R", "nobody:nogroup", root], check=True)
            stack.enter_context(dovecot)
            subprocess.run(
                ["doveadm", "-c", dovecot.file, "mailbox", "status", "-A", "messages", "*"],
                check=True,
                capture_output=True,
            )
        daemon = stack.enter_context(scratch_daemon())
        sweep("first", daemon, arguments)
        for number, user in enumerate(USERS):
            new = root / user / "Maildir" / "cur" / "2100000000.M1.bench:2,S"
            write(new, message(10**7 + 2 * number, 7000), days_old=3)
            shutil.chown(new, new.parent.owner())
        sweep("with one new message each", daemon, arguments)


if __name__ == "__main__":
    main()
