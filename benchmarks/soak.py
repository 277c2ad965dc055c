"""A million scans with feedback, on a store at its cap. Memory and descriptors should stay flat.

python -m benchmarks.soak [SCANS]
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rig import descriptors, memory_mb, message, scratch_daemon, teach
from tests.peers.milter import MilterClient
from tests.peers.spamc_client import ask

CAP = 1000


def main():
    scans = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    raws = [message(10**7 + n, 30_000 if n % 50 == 0 else 1000) for n in range(2000)]
    with scratch_daemon("milter", feedback={"lessons_per_class": CAP}) as daemon:

        def work(first):
            with MilterClient(daemon.ports["milter"]) as client:
                for n in range(first, first + 90):
                    client.send(raws[n % len(raws)])
            for n in range(first + 90, first + 95):
                assert b"Spam: " in ask(daemon.ports["spamc"], "CHECK", raws[n % len(raws)], f"User: user{n % 97}")
                daemon.call("/v1/check", raws[n * 7 % len(raws)])
            n = 10**8 + first // 100
            daemon.call(f"/v1/learn/{'spam' if n % 2 else 'ham'}?user=user{n % 97}", message(n, 1000))

        teach(daemon, range(3 * CAP))
        for start in range(0, scans, scans // 10):
            with ThreadPoolExecutor(4) as clients:
                list(clients.map(work, range(start, start + scans // 10, 100)))
            figures = f"{memory_mb(daemon):.1f} MB, {descriptors(daemon)} descriptors"
            print(f"{start + scans // 10:>8} scans: {figures}", flush=True)


if __name__ == "__main__":
    main()
