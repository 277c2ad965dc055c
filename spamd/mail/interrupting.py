"""Stop a library's Python code that has no limit of its own.

A signal would reach only the main thread, and a trace function would make the work four times as slow.
"""

import ctypes
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from spamd.mail.stopwatch import OutOfTime

_LEAST_WAIT_SECONDS = 0.005


def run_for(cpu_seconds: float, work: Callable[[], None]) -> None:
    """The work may be cut off at any line, so it must hold no lock."""
    worker, ended, is_working = threading.get_ident(), threading.Event(), True
    clock = time.pthread_getcpuclockid(worker)
    deadline = time.clock_gettime(clock) + cpu_seconds

    def watch() -> None:
        # Again and again, since an exception that lands in a finalizer is ignored.
        while not ended.wait(max(_LEAST_WAIT_SECONDS, deadline - time.clock_gettime(clock))) and is_working:
            if time.clock_gettime(clock) >= deadline and is_working:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(worker), ctypes.py_object(OutOfTime))

    watcher = threading.Thread(target=watch, daemon=True)
    with suppress(OutOfTime):
        try:
            watcher.start()
            work()
        finally:
            is_working = False  # First, since any call may be interrupted.
            ended.set()
            watcher.join()  # So that nothing is raised after this block.
