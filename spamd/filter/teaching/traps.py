"""Mail to `feedback.traps` is observed as spam, at a bounded rate, since anyone can send it."""

import asyncio
import mmap
import time
from collections.abc import Awaitable, Callable

from spamd.errors import SpamdError
from spamd.filter.message import Message
from spamd.filter.users.names import UserNames, tagged_address
from spamd.settings.schema import Feedback
from spamd.store.lesson import Sample
from spamd.telemetry import metrics
from spamd.verdict import Envelope, Verdict

_Observe = Callable[[Sample, str], Awaitable[None]]

_TEACHER = "(traps)"  # All traps are one user, so that writing to several gives a sender no more influence.
_LARGEST_BYTES = 1 << 20
_HOUR = 3600
_KNOWN_GOOD = {"ALLOWED", "REPORTED_HAM", "REPLY", "CORRESPONDENT"}  # A real sender can write to a trap by mistake.

_allowance_used_until = memoryview(mmap.mmap(-1, 8)).cast("d")  # Shared by the workers.
_tasks: set[asyncio.Task[None]] = set()


class Traps:
    def __init__(self, feedback: Feedback, names: UserNames, observe: _Observe) -> None:
        self._addresses = set(map(tagged_address, feedback.traps))
        self._names, self._observe, self._per_hour = names, observe, feedback.trap_lessons_per_hour

    def notice(self, message: Message, envelope: Envelope, verdict: Verdict) -> None:
        """The message goes its usual way, and does not wait for the lesson."""
        if all(self._addresses.isdisjoint(self._names.spellings(to)) for to in envelope.recipients):
            return
        # Bounces of spam that forged the trap's address look like everyone's real bounces.
        if envelope.login or not envelope.sender or verdict.rule in _KNOWN_GOOD or len(message.raw) > _LARGEST_BYTES:
            metrics.trapped.add("ignored")
        elif not self._take_allowance():
            metrics.trapped.add("over_limit")
        else:
            task = asyncio.create_task(self._teach(message.sample()))
            _tasks.add(task)
            task.add_done_callback(_tasks.discard)

    def _take_allowance(self) -> bool:
        now = time.monotonic()
        until = max(now, _allowance_used_until[0]) + _HOUR / self._per_hour
        if until > now + _HOUR + 0.001:
            return False
        _allowance_used_until[0] = until
        return True

    async def _teach(self, sample: Sample) -> None:
        try:
            await self._observe(sample, _TEACHER)
            metrics.trapped.add("observed")
        except SpamdError:
            metrics.trapped.add("failed")
