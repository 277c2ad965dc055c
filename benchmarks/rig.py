"""What the timing benchmarks share: a scratch daemon, its CPU time, and made-up mail of any size."""

import base64
import os
import random
import string
import tempfile
import time
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

from tests.daemon_process import Daemon
from tests.sample_mail import ham, spam

_dice = random.Random(1)
_WORDS = ["".join(_dice.choices(string.ascii_lowercase, k=_dice.randrange(2, 10))) for _ in range(50_000)]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def lines_of_words(n, size):
    words = random.Random(n).choices(_WORDS, cum_weights=_ZIPF, k=max(0, size) // 7)
    return [" ".join(words[start : start + 10]).encode() for start in range(0, len(words), 10)]


def message(n, size):
    """Odd numbers are spam. Up to 4 kB is plain text; up to 30 kB, HTML; the rest, an attachment."""
    head, _, text = (spam if n % 2 else ham)(n).partition(b"\n\n")
    lines = lines_of_words(n, min(size, 30_000) - 450)
    if size <= 4000:
        raw = b"%b\n\n%b%b\n" % (head, text, b"\n".join(lines))
    else:
        row = b'<tr><td style="padding:4px;color:#333"><a href="https://example.org/%d">%b</a></td></tr>\n'
        html = b"<table>%b</table>" % b"".join(row % pair for pair in enumerate([text, *lines[: len(lines) // 2]]))
        raw = b'%b\nContent-Type: multipart/mixed; boundary="part"\n\n--part\nContent-Type: text/html\n\n%b\n' % (
            head,
            html,
        )
        if size > len(raw) + 5000:
            raw += b"--part\nContent-Type: application/pdf; name=a.pdf\nContent-Transfer-Encoding: base64\n\n"
            raw += base64.encodebytes(random.Random(n).randbytes((size - len(raw)) * 57 // 78))
        raw += b"--part--\n"
    return raw.replace(b"\n", b"\r\n")


@contextmanager
def scratch_daemon(*listeners, **settings):
    with tempfile.TemporaryDirectory(prefix="spamd-") as home, Daemon(home, listeners, workers=2, **settings) as daemon:
        yield daemon


def processes(daemon):
    return [Path(f"/proc/{pid}") for pid in (daemon.process.pid, *daemon.children())]


def cpu_seconds(daemon):
    threads = (thread for process in processes(daemon) for thread in (process / "task").iterdir())
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def memory_mb(daemon):
    lines = (line for process in processes(daemon) for line in (process / "smaps_rollup").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def cost(daemon, work):
    """The daemon's CPU seconds for `work`, with its recording, and the megabytes that it took at the peak."""

    def megabytes(field):
        lines = (line for process in processes(daemon) for line in (process / "status").read_text().splitlines())
        return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    for process in processes(daemon):
        (process / "clear_refs").write_text("5")  # Forgets the peak so far.
    memory, cpu = megabytes("VmRSS"), cpu_seconds(daemon)
    work()
    daemon.call("/v1/recent?limit=0")
    return cpu_seconds(daemon) - cpu, megabytes("VmHWM") - memory


def descriptors(daemon):
    return sum(len(os.listdir(process / "fd")) for process in processes(daemon))


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def run(daemon, *arguments):
    """Run a command that must succeed; `check` succeeds with 1 too."""
    done = daemon.cli(*arguments)
    assert done.returncode in (0, 1), done.stderr


def write_mboxes(folder, numbers, size=3000):
    """Return the paths of a ham and a spam mbox."""
    paths = Path(folder, "ham.mbox"), Path(folder, "spam.mbox")
    with paths[0].open("wb") as good, paths[1].open("wb") as junk:
        for n in numbers:
            (junk if n % 2 else good).write(b"From a@example.org Mon Jan  6 09:00:00 2025\n%b\n" % message(n, size))
    return paths


def teach(daemon, numbers):
    """Import that many 3 kB messages; return the seconds that it took."""
    paths = write_mboxes(daemon.home, numbers)
    return sum(seconds(run, daemon, "learn", label, path) for label, path in zip(("ham", "spam"), paths, strict=True))
