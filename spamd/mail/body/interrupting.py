"""Stop a library's Python code that has no limit of its own.

A signal would reach only the main thread, and a trace function would make the work four times as slow.
"""

import _imp
import ctypes
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from spamd.mail.stopwatch import OutOfTime

_LEAST_WAIT_SECONDS = 0.005


def run_for(cpu_seconds: float, work: Callable[[], None]) -> None:
    """The work may be cut off at any line, so it must take no lock but those of logging and importing."""
    worker, working = threading.get_ident(), threading.Lock()
    clock = time.pthread_getcpuclockid(worker)
    deadline = time.clock_gettime(clock) + cpu_seconds

    def watch() -> None:
        # Again and again, since an exception that lands in a finalizer is ignored.
        while not working.acquire(timeout=max(_LEAST_WAIT_SECONDS, deadline - time.clock_gettime(clock))):
            if time.clock_gettime(clock) >= deadline:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(worker), ctypes.py_object(OutOfTime))

    watcher = threading.Thread(target=watch, daemon=True)
    try:
        with suppress(OutOfTime):
            try:
                with working:  # Unlike an Event, a lock is written in C, so it cannot be left half released.
                    watcher.start()
                    work()
            finally:
                watcher.join()  # So that nothing is raised after this block.
    finally:
        _release_shared_locks()


def _release_shared_locks() -> None:
    """Python takes these two with no `with`, so they can be left held, and the next thread would wait for ever."""
    for release in (vars(logging)["_lock"].release, _imp.release_lock):
        with suppress(RuntimeError):  # This thread does not hold it, or no longer.
            while True:
                release()
