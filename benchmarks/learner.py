"""The learner's CPU time and peak memory for each kind of work, on made-up stores.

python -m benchmarks.learner lessons|lists|migration [SIZE...]
"""

import gc
import multiprocessing
import os
import random
import re
import shutil
import sys
import tempfile
import time
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec.structs import replace

from benchmarks.rig import message
from spamd.evaluation.scratch import Scratch
from spamd.learning import requests
from spamd.learning.history import Selection
from spamd.learning.learner_requests import Learner
from spamd.learning.shared_memory import Memory
from spamd.settings.schema import Feedback, Settings
from spamd.store.journal import chunks, marks
from spamd.store.lesson import Lesson, kind_of, pack_numbers
from spamd.store.listing import Listing
from spamd.store.migration import FORMAT1_COLUMNS, Format1Lesson
from spamd.store.sqlite import SqliteJournal
from spamd.store.state_dir import open_journal
from spamd.store.tables import checksum, stamp
from tests.store.test_format import FORMAT1

KEY = b"a benchmark key."
USERS = [f"user{n}@example.org" for n in range(200)]


def samples(numbers):
    judge = Scratch(key=KEY, slot_bits=8).judge
    return [judge.read(message(n, 1500)).sample() for n in numbers]


def records(count):
    """Half are reports and half observations. They share the tokens of 1,000 messages, and nothing else."""
    dice, texts, began = random.Random(1), samples(range(1000)), time.time_ns() // 1000 - count * 10**6
    for n in range(count):
        sample, user, observed = texts[n % 1000], dice.choice(USERS), n % 4 > 1
        yield (
            Lesson(
                id=(n + 1) << 19,
                identity=dice.randbytes(len(sample.identity)),
                teacher=user,
                source="sweep" if observed else "dovecot",
                label=n % 2,
                fingerprint=dice.getrandbits(62),
                heading=dice.getrandbits(32),
                sketch=b"" if observed else sample.sketch,
                weight=1 + int(1000 * dice.random() ** 4),
                disputed=0,
                top_ups=pack_numbers([dice.randrange(1, n) << 19, 40] if n % 7 == 6 else []),
                evicts=b"",
                tokens_crc=zlib.crc32(sample.tokens),
                time=began + n * 10**6,
                kind=kind_of(user, observed=observed),
                sender=f"sender{dice.randrange(count // 5)}@mail.example.com",
                subject=f"A subject of the usual length, which is number {n}",
                message_id=f"<{dice.randbytes(16).hex()}@mail.example.com>",
                sender_traits=dice.getrandbits(24) << 32,
                round=began + n // 50 * 50 * 10**6 + n % 2,
                cost=102,
                bounded=1,
            ),
            sample.tokens,
        )


def measured(name, work, *arguments):
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak so far.
    began = time.process_time()
    result = work(*arguments)
    seconds, peak = time.process_time() - began, re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(f"  {name:32}{seconds:8.3f} s {int(peak[1]) / 1024:6.0f} MB", flush=True)
    return result


def start(settings):
    gc.disable()  # As the learner does.
    learner = Learner(settings, Memory())
    gc.freeze()
    gc.enable()
    return learner


def ask(learner, *batch):
    """One commit for each request."""
    for request in batch:
        [result] = learner.answer([request])
        assert not isinstance(result, Exception), result
        requests.frame(result)


def write_lessons(settings, size):
    with SqliteJournal.creating(Path(settings.state_dir, "journal.db"), KEY) as journal:
        for chunk in chunks(records(size)):
            journal.write(chunk)


def start_without_snapshot(settings, _):
    measured("save a snapshot", measured("start with no snapshot", start, settings).save)


def use_lessons(settings, _):
    new = samples(range(1000, 1500))
    learner = measured("start", start, settings)
    measured("idle", learner.tick)
    for name, *batch in (
        ("500 reports", *(requests.Learn([x], n % 2, USERS[n % 200], "http") for n, x in enumerate(new))),
        ("status", requests.GetStatus()),
        ("history", requests.ListHistory(Selection(), 50)),
        ("history of a message", requests.ListHistory(Selection(identities=[new[0].identity], fingerprints=[1]), 50)),
        ("history of a lesson", requests.ListHistory(Selection(ids=[1 << 19]), 50)),
        ("history --search", requests.ListHistory(Selection(search="number 4999"), 50)),
        ("users", requests.GetUsers()),
        ("undo 500", requests.Undo(Selection(last=500), 50)),
        ("undo a user's, 1 in 200", requests.Undo(Selection(user=USERS[0]), 50)),
        ("undo half", requests.Undo(Selection(kind="observation"), 50)),
    ):
        measured(name, ask, learner, *batch)


def use_lists(settings, size):
    learner, expires = start(settings), int(time.time()) + 86400
    entries = [Listing(0, "deny", "", f"{'*' * (n % 5 == 0)}ads{n}@shop{n}.example", 0) for n in range(size)]
    known = [Listing(0, "correspondents", USERS[n % 200], f"{n * 7919:032x}", expires) for n in range(size)]
    for name, *batch in (
        ("add the entries", *map(requests.AddListings, chunks(entries))),
        ("add 500 more, singly", *(requests.AddListings([replace(x, list_name="allow")]) for x in entries[:500])),
        ("show the entries", requests.GetEntries(None)),
        ("remove the entries", *map(requests.RemoveListings, chunks(entries))),
        ("add the correspondents", *map(requests.AddListings, chunks(known))),
        ("renew 500, singly", *(requests.AddListings([replace(x, expires=2 * expires)]) for x in known[:500])),
    ):
        measured(name, ask, learner, *batch)
    learner.close()
    measured("start with the correspondents", start, settings)


def write_format1(settings, size):
    path, total = shutil.copy(FORMAT1 / "journal.db", settings.state_dir), 0
    with closing(SqliteJournal(Path(path))) as journal, journal.writing():
        for table in ("spamd_lessons", "spamd_tokens"):
            journal.query(f"DELETE FROM {table}")
        for chunk in chunks(records(size)):
            rows = [msgspec.structs.astuple(x)[: len(Format1Lesson.__struct_fields__)] for x, _ in chunk]
            journal.execute_many(f"INSERT INTO spamd_lessons ({FORMAT1_COLUMNS}) VALUES ({marks(rows[0])})", rows)
            journal.execute_many("INSERT INTO spamd_tokens VALUES (?, ?)", [(x.id, tokens) for x, tokens in chunk])
            total += sum(map(checksum, rows))
        journal.query("UPDATE spamd_meta SET stamp = ?", (stamp([total]),))


def migrate(settings, _):
    measured("check and migrate", open_journal, settings)


STEPS = {
    "lessons": ((50_000, 500_000), write_lessons, start_without_snapshot, use_lessons),
    "lists": ((10_000, 100_000), use_lists),
    "migration": ((10_000, 100_000), write_format1, migrate),
}


def main():
    with open(os.devnull, "w") as nowhere:  # For the learner's log. Errors still reach the terminal.
        sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)
        os.dup2(nowhere.fileno(), 2)
    usual_sizes, *steps = STEPS[sys.argv[1]]
    for size in map(int, sys.argv[2:] or usual_sizes):
        print(f"{size:,}", flush=True)
        with tempfile.TemporaryDirectory(prefix="spamd-") as state:
            settings = Settings(state_dir=state, feedback=Feedback(lessons_per_class=max(50_000, size // 2)))
            for step in steps:  # Each in a process of its own, whose memory holds nothing of the last.
                process = multiprocessing.get_context("fork").Process(target=step, args=(settings, size))
                process.start()
                process.join()
                assert not process.exitcode


if __name__ == "__main__":
    main()
