"""The daemon's CPU time for one message through each interface, by its size, its attachment or its recipients.

python -m benchmarks.interfaces [sizes | attachments | recipients] [--only ROW...] [--lessons N]
"""

import argparse
import base64
import http.client
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count as count_from

from benchmarks.rig import cost, lines_of_words, message, scratch_daemon, teach
from tests.mail.messages import multipart, part, pdf
from tests.peers.milter import MilterClient
from tests.peers.smtp import Sink, SmtpClient
from tests.peers.spamc_client import ask
from tests.sample_mail import ham

SIZES = {"1 kB": (1000, 2000), "30 kB": (30_000, 800), "1 MB": (1_000_000, 60), "25 MB": (25_000_000, 8)}
FILE_SIZES = {"10 kB": (10_000, 40), "100 kB": (100_000, 16), "1 MB": (10**6, 4), "10 MB": (10**7, 4)}
RECIPIENTS = (1, 10, 100, 1000)
CLIENTS = 4
# How each kind of file holds a line of text, and all of its lines.
FILES = {
    "a.pdf": (b"BT /F 9 Tf 9 9 Td (%b) Tj ET\n", lambda lines: pdf(lines, b"https://example.org/pay")),
    "a.html": (b'<p style="color:#333">%b</p>\n', b"<html><body>%b</body></html>".__mod__),
    "a.ics": (b"BEGIN:VEVENT\nSUMMARY:%b\nEND:VEVENT\n", b"BEGIN:VCALENDAR\n%bEND:VCALENDAR\n".__mod__),
}


def with_file(name, size, n):
    """The note beside it is short, so the file is read."""
    (line, whole), head = FILES[name], ham(n).partition(b"\n\n")[0]
    lines = b"".join(line % words for words in lines_of_words(n, min(size, 100_000) // 2))
    content = base64.encodebytes(whole(lines * max(1, size // 100_000)))
    file = part(content, f"application/octet-stream; name={name}", "Content-Transfer-Encoding: base64\n")
    return (head + b"\n" + multipart("mixed", part("See attached."), file)).replace(b"\n", b"\r\n")


def spamc(verb, daemon, raws):
    for raw in raws:
        assert b"Spam: " in ask(daemon.ports["spamc"], verb, raw)


def repeated(daemon, raws):
    """As in a campaign, one body comes under new headers each time."""
    spamc("CHECK", daemon, [b"Message-ID: <%d@example.org>\r\n%b" % (n, raws[0]) for n in range(len(raws))])


def tell(daemon, raws):
    for raw in raws:
        assert b"DidSet" in ask(daemon.socket, "TELL", raw, "Message-class: ham", "Set: local", "User: sales")


def web(path, daemon, raws):
    headers = {"Authorization": f"Bearer {daemon.token}"}
    for raw in raws:
        with closing(http.client.HTTPConnection("127.0.0.1", daemon.ports["http"])) as link:
            link.request("POST", path, raw, headers)
            assert b"verdict" in link.getresponse().read()


def milter(daemon, raws, to=("inbox@example.org",)):
    for raw in raws:
        with MilterClient(daemon.ports["milter"]) as client:
            assert len(client.send(raw, recipients=to)) > 1


def mail(interface, daemon, raws, to=("inbox@example.org",)):
    with SmtpClient(daemon.ports[interface], lmtp=interface == "lmtp") as client:
        for raw in raws:
            assert set(client.send(raw, [address.encode() for address in to])) == {250}


def mail_singly(daemon, raws):
    for raw in raws:
        mail("smtp", daemon, [raw])


def delivery(daemon, raws, to=("inbox@example.org",)):
    """As Dovecot asks, once for each mailbox."""
    for raw in raws:
        for user in to:
            marked = b"Delivered-To: %b\r\nX-Spam-Status: No\r\n%b" % (user.encode(), raw)
            assert re.search(rb"keep|replace", ask(daemon.socket, "SYMBOLS", marked, f"User: mailbox {user}"))


# Each makes a connection for each message, but for SMTP and LMTP, where a busy Postfix keeps its own open.
INTERFACES = {
    "spamc CHECK": partial(spamc, "CHECK"),
    "CHECK, repeated": repeated,
    "spamc REPORT": partial(spamc, "REPORT"),
    "spamc PROCESS": partial(spamc, "PROCESS"),
    "HTTP check": partial(web, "/v1/check"),
    "HTTP explain": partial(web, "/v1/explain"),
    "milter": milter,
    "SMTP": partial(mail, "smtp"),
    "SMTP, singly": mail_singly,
    "LMTP": partial(mail, "lmtp"),
    "At delivery": delivery,
    "TELL": tell,
}
FOR_MANY = {name: INTERFACES[name] for name in ("milter", "SMTP", "LMTP", "At delivery")}


def table(daemon, title, columns, rows):
    """`columns` give each case's messages. A row sends them, and gets its own, so that no body is a repeat."""
    costs = {name: [] for name in rows}
    for turn, (make, count) in enumerate(columns.values(), 1):
        for row, (name, send) in enumerate(rows.items()):
            raws = [make(turn * 10**6 + row * 10**4 + n) for n in range(count)]
            seconds, megabytes = cost(daemon, partial(send_together, send, daemon, raws))
            costs[name].append(f"{seconds / count * 1000:.2f} ({megabytes:.0f})")
    show(title, columns, costs)


def send_together(send, daemon, raws):
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(partial(send, daemon), [raws[start::CLIENTS] for start in range(CLIENTS)]))


def show(title, columns, rows):
    print(f"{title:24}" + "".join(f"{column:>15}" for column in columns))
    for name, cells in rows.items():
        print(f"{name:24}" + "".join(f"{cell:>15}" for cell in cells), flush=True)


def sizes(daemon, rows):
    table(daemon, "", {name: (partial(message, size=size), count) for name, (size, count) in SIZES.items()}, rows)


def attachments(daemon, rows):
    for kind in FILES:
        columns = {name: (partial(with_file, kind, size), count) for name, (size, count) in FILE_SIZES.items()}
        table(daemon, kind, columns, rows)


def recipients(daemon, _):
    """Each user has reported two messages, and has a deny list."""
    everyone, numbers = [f"user{n}@example.org" for n in range(max(RECIPIENTS))], count_from(10**8)
    for user in everyone:
        daemon.call(f"/v1/deny/add?user={user}", b"offers.example")
        for label in ("ham", "spam"):
            daemon.call(f"/v1/learn/{label}?user={user}", message(next(numbers), 1000))
    costs = {name: [] for name in FOR_MANY}
    for size in RECIPIENTS:
        for name, send in FOR_MANY.items():
            raws = [message(next(numbers), 30_000) for _ in range(max(2, 200 // size))]
            seconds, megabytes = cost(daemon, partial(send, daemon, raws, to=everyone[:size]))
            costs[name].append(f"{seconds / len(raws) * 1000:.1f} ({megabytes:.0f})")
    show("Recipients of 30 kB", RECIPIENTS, costs)


def main():
    parts = {part.__name__: part for part in (sizes, attachments, recipients)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="sizes")
    parser.add_argument("--only", nargs="+", choices=INTERFACES, default=INTERFACES, metavar="ROW")
    parser.add_argument("--lessons", type=int, default=1000)
    options = parser.parse_args()
    with Sink(keep=False) as sink, scratch_daemon("milter", "smtp", "lmtp", relay=sink.url) as daemon:
        teach(daemon, range(options.lessons))
        for size, count in SIZES["1 kB"], SIZES["30 kB"]:  # To warm up.
            spamc("CHECK", daemon, [message(10**5 + n, size) for n in range(count // 4)])
        print(f"CPU ms for one message, with {options.lessons} lessons (and the most extra memory, in MB)")
        parts[options.part](daemon, {name: INTERFACES[name] for name in options.only})


if __name__ == "__main__":
    main()
