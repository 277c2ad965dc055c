import os
import random

from spamd.record.notes import Report
from spamd.record.trays import Tray, _decode


def test_a_full_tray_refuses_and_an_emptied_one_takes_as_much_again():
    tray, note = Tray(1000), Report(b"x" * 90, "sales", "ham")
    for _ in range(3):
        taken = sum(tray.put(note) for _ in range(20))
        assert (taken, list(map(_decode, tray.take()))) == (9, [note] * 9)


def test_every_note_arrives_once_whole_and_in_order_while_another_process_writes():
    tray, dice = Tray(20_000), random.Random(1)
    notes = [Report(dice.randbytes(dice.randrange(300)), str(n), None) for n in range(20_000)]
    if not (worker := os.fork()):
        for note in notes:
            while not tray.put(note):
                os.sched_yield()
        os._exit(0)
    arrived = []
    while len(arrived) < len(notes):
        arrived += tray.take()
        os.sched_yield()
    os.waitpid(worker, 0)
    assert list(map(_decode, arrived)) == notes
