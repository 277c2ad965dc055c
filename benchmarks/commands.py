"""Wall time of whole commands, start-up and disk use, on stores of 1,000 and 100,000 lessons.

python -m benchmarks.commands [LESSONS...]
"""

import statistics
import subprocess
import sys

from benchmarks.rig import memory_mb, message, run, scratch_daemon, seconds, teach, write_mboxes
from tests.daemon_process import SPAMD


def one_message(daemon, *command):
    path, times = daemon.home / "one.eml", []
    for n in range(10**7, 10**7 + 15):
        path.write_bytes(message(n, 3000))
        times.append(seconds(run, daemon, *command, path))
    return f"{statistics.median(times) * 1000:.0f} ms"


def restart(daemon, end):
    end()
    return f"{seconds(daemon.start):.2f} s"


def measure(daemon, lessons):
    yield "bulk learn", f"{lessons / teach(daemon, range(lessons)):.0f} a second"
    yield "start after kill -9", restart(daemon, daemon.kill)
    yield "start after a stop", restart(daemon, daemon.stop)
    yield "memory", f"{memory_mb(daemon):.0f} MB"
    yield "disk for each lesson", f"{daemon.call('/v1/status')['store_bytes'] / lessons / 1000:.1f} kB"
    paths = write_mboxes(daemon.home, range(10**6, 10**6 + 4000))
    yield "bulk check", f"{4000 / seconds(run, daemon, 'check', *paths):.0f} a second"
    yield "check one message", one_message(daemon, "check")
    yield "learn one message", one_message(daemon, "learn", "spam")
    backup = daemon.home / "backup"
    for name, *command in (
        ("status", "status"),
        ("history", "history"),
        ("backup", "backup", backup),
        ("undo 1", "undo", "--yes", "--last", "1"),
        ("undo 500", "undo", "--yes", "--last", "500"),
    ):
        yield name, f"{seconds(run, daemon, *command):.2f} s"
    daemon.stop()
    yield "restore", f"{seconds(run, daemon, 'restore', '--replace', backup):.2f} s"
    yield "start with no snapshot", restart(daemon, (daemon.state / "journal.counts").unlink)
    evaluate = [*SPAMD, "evaluate", "--ham", paths[0], "--spam", paths[1]]
    yield "evaluate", f"{4000 / seconds(subprocess.check_output, evaluate):.0f} a second"


def main():
    for lessons in map(int, sys.argv[1:] or (1000, 100_000)):
        with scratch_daemon() as daemon:
            for name, figure in measure(daemon, lessons):
                print(f"{lessons:>7} lessons  {name:24}{figure}", flush=True)


if __name__ == "__main__":
    main()
