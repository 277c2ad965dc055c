"""The daemon's CPU time for one message through each interface, by message size, with four clients at once.

python -m benchmarks.interfaces [--lessons N]
"""

import argparse
import http.client
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from benchmarks.rig import cpu_seconds, message, scratch_daemon, teach
from tests.peers.milter import MilterClient
from tests.peers.smtp import Sink, SmtpClient
from tests.peers.spamc_client import ask

SIZES = {"1 kB": (1000, 2000), "30 kB": (30_000, 800), "1 MB": (1_000_000, 60), "25 MB": (25_000_000, 8)}
CLIENTS = 4


def spamc(verb, daemon, raws):
    for raw in raws:
        assert b"Spam: " in ask(daemon.ports["spamc"], verb, raw)


def tell(daemon, raws):
    for raw in raws:
        assert b"DidSet" in ask(daemon.socket, "TELL", raw, "Message-class: ham", "Set: local", "User: sales")


def web(path, daemon, raws):
    headers = {"Authorization": f"Bearer {daemon.token}"}
    for raw in raws:
        with closing(http.client.HTTPConnection("127.0.0.1", daemon.ports["http"])) as link:
            link.request("POST", path, raw, headers)
            assert b"verdict" in link.getresponse().read()


def milter(daemon, raws):
    for raw in raws:
        with MilterClient(daemon.ports["milter"]) as client:
            assert len(client.send(raw)) > 1


def mail(interface, daemon, raws):
    with SmtpClient(daemon.ports[interface], lmtp=interface == "lmtp") as client:
        for raw in raws:
            assert client.send(raw) == [250]


def mail_singly(daemon, raws):
    for raw in raws:
        mail("smtp", daemon, [raw])


# Each makes a connection for each message, but for SMTP and LMTP, where a busy Postfix keeps its own open.
INTERFACES = {
    "spamc CHECK": partial(spamc, "CHECK"),
    "spamc REPORT": partial(spamc, "REPORT"),
    "spamc PROCESS": partial(spamc, "PROCESS"),
    "HTTP check": partial(web, "/v1/check"),
    "HTTP explain": partial(web, "/v1/explain"),
    "milter": milter,
    "SMTP": partial(mail, "smtp"),
    "SMTP, singly": mail_singly,
    "LMTP": partial(mail, "lmtp"),
    "TELL": tell,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lessons", type=int, default=1000)
    lessons = parser.parse_args().lessons
    with Sink(keep=False) as sink, scratch_daemon("milter", "smtp", "lmtp", relay=sink.url) as daemon:
        teach(daemon, range(lessons))
        costs = {name: [] for name in INTERFACES}
        for turn, (size, count) in enumerate(SIZES.values(), 1):
            raws = [message(turn * 10**6 + n, size) for n in range(count)]
            spamc("CHECK", daemon, raws[: count // 4])
            for name, send in INTERFACES.items():
                before = cpu_seconds(daemon)
                with ThreadPoolExecutor(CLIENTS) as clients:
                    list(clients.map(partial(send, daemon), [raws[start::CLIENTS] for start in range(CLIENTS)]))
                costs[name].append((cpu_seconds(daemon) - before) / count * 1000)
    print(f"CPU ms for one message, with {lessons} lessons (and as a multiple of CHECK)")
    print(" " * 14 + "".join(f"{size:>17}" for size in SIZES))
    for name, row in costs.items():
        cells = zip(row, costs["spamc CHECK"], strict=True)
        print(f"{name:14}" + "".join(f"{cost:10.2f} ({cost / base:3.1f}×)"[-17:].rjust(17) for cost, base in cells))


if __name__ == "__main__":
    main()
