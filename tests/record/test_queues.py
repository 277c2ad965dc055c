import os
import random
from time import monotonic_ns

from spamd.record.notes import Report
from spamd.record.queues import NoteQueue, NoteQueues


def test_a_full_queue_refuses_and_an_emptied_one_takes_as_much_again():
    queue, note = NoteQueue(1000), Report(b"x" * 90, "sales", "ham")
    for _ in range(3):
        taken = sum(queue.put(7, note) for _ in range(20))
        assert (taken, queue.take()) == (8, [(7, note)] * 8)


def test_every_note_arrives_once_whole_and_in_order_while_another_process_writes():
    queue, dice = NoteQueue(20_000), random.Random(1)
    notes = [Report(dice.randbytes(dice.randrange(300)), str(n), None) for n in range(20_000)]
    if not (worker := os.fork()):
        for note in notes:
            while not queue.put(7, note):
                os.sched_yield()
        os._exit(0)
    arrived = []
    while len(arrived) < len(notes):
        arrived += queue.take()
        os.sched_yield()
    os.waitpid(worker, 0)
    assert [note for _, note in arrived] == notes


def test_a_note_waits_for_an_earlier_one_that_another_worker_still_holds():
    queues, (first, second) = NoteQueues(2), (Report(b"", name, None) for name in ("first", "second"))
    queues.each[1].held_since = moment = monotonic_ns()
    queues.each[0].put(monotonic_ns(), second)
    with queues.emptying() as notes:
        assert notes == []
    queues.each[1].put(moment, first)
    queues.each[1].held_since = 0
    with queues.emptying() as notes:
        assert notes == [first, second]
