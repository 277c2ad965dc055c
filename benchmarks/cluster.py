"""Three nodes on a private PostgreSQL: lessons a second, lag, and agreement after random kills.

python -m benchmarks.cluster
"""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks.rig import message, scratch_daemon, seconds, teach
from tests.cluster_chaos import run_chaos
from tests.peers.postgres import Postgres


def lag(source, follower, raw):
    source.call("/v1/learn/spam", raw)
    began = time.perf_counter()
    while follower.call("/v1/check", raw)["rule"] != "REPORTED_SPAM":
        time.sleep(0.002)
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory(prefix="spamd-") as home, ExitStack() as stack:
        Path(home).chmod(0o755)
        postgres = Postgres(home).start()
        stack.callback(postgres.stop)
        nodes = [stack.enter_context(scratch_daemon(store=postgres.url())) for _ in range(3)]
        print(
            f"bulk import through one node: {6000 / teach(nodes[0], range(10**6, 10**6 + 6000)):.0f} lessons a second"
        )
        raws = [message(2 * 10**6 + n, 3000) for n in range(1500)]
        with ThreadPoolExecutor(12) as clients:
            taught = clients.map(lambda n: nodes[n % 3].call("/v1/learn/ham", raws[n]), range(len(raws)))
            print(f"single reports from 12 clients to 3 nodes: {len(raws) / seconds(list, taught):.0f} a second")
        lags = [lag(nodes[n % 3], nodes[(n + 1) % 3], message(3 * 10**6 + n, 3000)) for n in range(60)]
        print(f"lag: median {statistics.median(lags) * 1000:.0f} ms, worst of 60 {max(lags) * 1000:.0f} ms")
        acknowledged, stored = run_chaos(nodes, postgres, kills=18, seed=2)
        missing, twice = len(acknowledged - set(stored)), len(stored) - len(set(stored))
        print(f"18 kills: equal digests, {len(acknowledged)} acknowledged, {missing} missing, {twice} stored twice")


if __name__ == "__main__":
    main()
