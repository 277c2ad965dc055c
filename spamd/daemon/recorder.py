"""The recorder process: does the waiting on the disk that the record of verdicts and the traffic figures need."""

import asyncio
import os
import signal
import time
from contextlib import suppress

from spamd.daemon.shared import Shared
from spamd.record.recorder import Recorder
from spamd.telemetry import timeline

_INTERVAL_SECONDS = 0.1  # One busy interval's notes are most of this process's memory.


async def run(shared: Shared, slot: int) -> None:
    loop, wake, stopping = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
    recorder, queues = Recorder(shared.settings), shared.queues

    def on_wakeup() -> None:
        os.eventfd_read(queues.wakeup)
        wake.set()

    def stop() -> None:
        stopping.set()
        wake.set()

    # Not SIGTERM, which a service manager may send to all at once: the workers' last verdicts are still to come.
    loop.add_signal_handler(signal.SIGUSR1, stop)
    loop.add_signal_handler(signal.SIGHUP, lambda: recorder.configure(shared.reload()))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1, signal.SIGHUP])
    loop.add_reader(queues.wakeup, on_wakeup)
    while True:
        is_last, now = stopping.is_set(), time.time()
        with queues.emptying() as notes:
            recorder.write(notes, now)
            is_unsaved = timeline.record(now) or bool(notes)
        del notes  # Or they would still be held when the next ones are read.
        if is_unsaved:
            with suppress(OSError):  # The record lies beside it, and says when the disk fails.
                timeline.save(shared.settings.state_dir, now)
        if is_last:
            return recorder.close()
        shared.heartbeat(slot)
        with suppress(TimeoutError):
            await asyncio.wait_for(wake.wait(), _INTERVAL_SECONDS)
        wake.clear()
