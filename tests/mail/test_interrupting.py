import _imp
import logging
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from spamd.mail.body.interrupting import run_for
from spamd.mail.stopwatch import OutOfTime


def spin(seconds=float("inf")):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def test_endless_work_is_stopped_on_any_thread_even_if_it_ignores_the_first_try():
    tries = []

    def stubborn():
        try:
            spin()
        except BaseException:
            tries.append(threading.get_ident())
        spin()

    run_for(0.05, stubborn)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run_for, 0.05, stubborn).result()
    assert len(set(tries)) == 2


def test_work_that_ends_just_as_the_time_does_interrupts_nothing_after_it():
    chance, escaped = random.Random(1), []
    for _ in range(40):
        try:
            run_for(0, lambda: spin(chance.uniform(0.004, 0.012)))
            spin(0.006)
        except OutOfTime as error:
            escaped.append(error)
    assert escaped == []


def test_waiting_uses_up_no_time_and_other_errors_pass_through():
    def late_failure():
        time.sleep(0.1)
        raise KeyError

    with pytest.raises(KeyError):
        run_for(0.05, late_failure)


def test_work_that_is_cut_off_as_it_logs_or_imports_holds_up_no_other_thread():
    def caught_holding_locks():
        for take in (logging._lock.acquire, _imp.acquire_lock) * 2:
            take()
        spin()

    run_for(0.01, caught_holding_locks)
    assert not _imp.lock_held()
    other = threading.Thread(target=logging.getLogger, args=["pypdf"], daemon=True)
    other.start()
    other.join(10)
    assert not other.is_alive()
