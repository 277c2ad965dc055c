"""Fork, watch and stop one child process."""

import asyncio
import ctypes
import gc
import os
import signal
import time
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Literal

import uvloop

from spamd.errors import SpamdError
from spamd.telemetry import metrics
from spamd.telemetry.log import batch_on, flush, write

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_TRIM_SECONDS = 1
Role = Literal["worker", "learner", "recorder"]


def _return_free_memory(loop: asyncio.AbstractEventLoop, libc: ctypes.CDLL) -> None:
    libc.malloc_trim(0)
    loop.call_later(_TRIM_SECONDS, _return_free_memory, loop, libc)


class Child:
    def __init__(self, role: Role, slot: int, main: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.role, self.slot, self._main = role, slot, main
        self.pid = 0
        self.started_at = 0.0
        self.exit_code = 0

    def start(self) -> None:
        parent, self.started_at = os.getpid(), time.monotonic()
        self.pid = os.fork()
        if not self.pid:
            code = os.EX_SOFTWARE
            try:
                code = self._run(parent)
            finally:
                flush()
                os._exit(code)

    def is_running(self) -> bool:
        if self.pid:
            reaped, status = os.waitpid(self.pid, os.WNOHANG)
            if reaped:
                self.pid, self.exit_code = 0, os.waitstatus_to_exitcode(status)
        return bool(self.pid)

    def send(self, number: int) -> None:
        if self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def _run(self, parent: int) -> int:
        libc = ctypes.CDLL(None)
        # No orphan may keep the ports or the state directory if the supervisor is killed.
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        libc.prctl(_PR_SET_NAME, f"spamd-{self.role}".encode())
        if os.getppid() != parent:
            return os.EX_OK
        loop = uvloop.new_event_loop()
        # Each scan frees all that it allocated. Returning that at once, or searching it for cycles, is waste.
        if hasattr(libc, "malloc_trim"):
            libc.mallopt(_M_MMAP_THRESHOLD, 2 << 20)
            libc.mallopt(_M_TRIM_THRESHOLD, 4 << 20)
            _return_free_memory(loop, libc)
        gc.set_threshold(10_000)
        metrics.claim_row(1 + self.slot)
        batch_on(loop)
        try:
            # Not `uvloop.run`, which waits for threads and tasks that no longer matter.
            loop.run_until_complete(self._main())
        except SpamdError as error:
            write(f"spamd: {error}")
            return error.exit_code
        except Exception:
            write(traceback.format_exc())
            return os.EX_SOFTWARE
        return os.EX_OK
