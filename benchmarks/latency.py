"""Latency of 3 kB scans at half of full load: alone, during a bulk import, and while 25 MB messages arrive.

python -m benchmarks.latency
"""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rig import message, run, scratch_daemon, seconds, teach, write_mboxes
from tests.peers.spamc_client import ask

SECONDS = 5
CLIENTS = 8


def latencies(port, raws, rate):
    """Each is counted from when the scan was due, so a stall is charged to every scan that it delays."""
    began = time.perf_counter() + 0.1

    def client(first):
        times = []
        for n in range(first, int(rate * SECONDS), CLIENTS):
            due = began + n / rate
            time.sleep(max(0, due - time.perf_counter()))
            ask(port, "CHECK", raws[n % len(raws)])
            times.append(time.perf_counter() - due)
        return times

    with ThreadPoolExecutor(CLIENTS) as clients:
        return sorted(each for times in clients.map(client, range(CLIENTS)) for each in times)


def main():
    raws, large = [message(10**6 + n, 3000) for n in range(3000)], message(1, 25_000_000)
    with scratch_daemon() as daemon:
        port = daemon.ports["spamc"]
        teach(daemon, range(1000))
        with ThreadPoolExecutor(4) as clients:
            rate = len(raws) / seconds(list, clients.map(lambda raw: ask(port, "CHECK", raw), raws)) / 2
        mbox = write_mboxes(daemon.home, range(10_000, 30_000, 2))[0]

        def send_large():
            for _ in range(2 * SECONDS):
                time.sleep(max(0, 0.5 - seconds(ask, port, "CHECK", large)))

        for name, background in {
            "alone": None,
            "during a bulk import": lambda: run(daemon, "learn", "ham", mbox),
            "with two 25 MB messages a second": send_large,
        }.items():
            other = multiprocessing.get_context("fork").Process(target=background)
            other.start()
            times = latencies(port, raws, rate)
            other.join()
            median, p99 = (times[len(times) * percent // 100] * 1000 for percent in (50, 99))
            print(f"{rate:.0f} a second, {name:33} median {median:.1f} ms, p99 {p99:.1f} ms", flush=True)


if __name__ == "__main__":
    main()
