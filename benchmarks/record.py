"""What the record of verdicts adds to a scan, and how long it takes to search a large one."""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from benchmarks.rig import cost, cpu_seconds, memory_mb, message, scratch_daemon, teach
from spamd.record import database
from spamd.record.notes import id_at
from tests.peers.spamc_client import ask

_SEARCHES = ("no-such-word", "example.net", '"draft budget 7" user7@', "sender123456@", "budget")


def cost_of_a_scan(size, scans=1500, rounds=7):
    """The two daemons take turns, so that both meet the same noise."""
    mail = [message(n, size) for n in range(scans)]
    with scratch_daemon(recent_verdicts=False) as without, scratch_daemon() as recording:
        costs = {without: [], recording: []}
        for daemon in costs:
            teach(daemon, range(10**6, 10**6 + 200))
        for _ in range(rounds):
            for daemon, taken in costs.items():
                before = cpu_seconds(daemon)
                with ThreadPoolExecutor(4) as clients:
                    list(clients.map(partial(ask, daemon.ports["spamc"], "CHECK"), mail))
                time.sleep(0.3)
                taken.append((cpu_seconds(daemon) - before) / scans * 1e6)
        for name, (daemon, taken) in zip(("without", "with"), costs.items(), strict=True):
            print(f"{size} bytes, {name} the record: {statistics.median(taken):.0f} µs, {memory_mb(daemon):.0f} MB")


def fill(daemon, count):
    """Copies of 200 real entries under other names, over 13 days. The other filter disagrees on one in 30."""
    for n in range(200):
        daemon.call("/v1/check", message(n, 2000))
    daemon.call("/v1/recent")
    daemon.stop()
    db = database.open_to_write(Path(daemon.state, "verdicts.db"))
    models = list(database.load(db, [row[0] for row in db.execute("SELECT id FROM entries").fetchall()]))

    def entry(n):
        model, is_spam = models[n % len(models)], n % 3 == 0
        return replace(
            model,
            id=id_at(began + n * 13 * 86400 / count),
            queue_id=f"{n * 7919:011X}",
            envelope_sender=f"bounces+{n}@lists.example.org",
            recipients=[f"user{n % 200}@example.org"],
            users=[f"user{n % 200}"],
            sender=f"The planning office <sender{n}@example.org>",
            verdict=replace(model.verdict, label="spam" if is_spam else "ham", rule="LOOKS_SPAM"),
            others={"SpamAssassin": is_spam != (n % 30 == 7)},
            sample=replace(model.sample, identity=n.to_bytes(16, "little"), message_id=f"<{n:040}@mail.example.org>"),
        )

    began = time.time() - 13 * 86400
    for start in range(0, count, 10_000):
        with db:
            database.save(db, list(map(entry, range(start, min(count, start + 10_000)))))
    db.close()
    daemon.start()


def searches(count):
    with scratch_daemon() as daemon:
        fill(daemon, count)
        print(f"{count:,} verdicts take {Path(daemon.state, 'verdicts.db').stat().st_size / 1e6:,.0f} MB")
        for path in (*(f"recent?q={quote(words)}" for words in _SEARCHES), "recent?verdict=unsure", "compare"):
            search = partial(daemon.call, f"/v1/{path}")
            cpu, megabytes = cost(daemon, search)
            print(f"{path}: {len(search()['verdicts'])} rows, {cpu:.2f} s of CPU, {megabytes:.0f} MB more memory")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scan", "search"])
    parser.add_argument("--verdicts", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if arguments.part == "scan":
        cost_of_a_scan(4000)
        cost_of_a_scan(50_000, scans=400)
        cost_of_a_scan(25_000_000, scans=2)
    else:
        searches(arguments.verdicts)
