"""Hand what users send to the learner. No mail waits for that."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from spamd.errors import BadInput, SpamdError
from spamd.filter.judge import Judge
from spamd.filter.message import Message
from spamd.learning import requests
from spamd.learning.learner_client import LearnerClient
from spamd.mail.headers.conversation import came_through_a_list
from spamd.mail.headers.parsing import header_end
from spamd.store.journal import chunks
from spamd.store.listing import Listing, memo
from spamd.telemetry import metrics
from spamd.telemetry.faults import attempt
from spamd.verdict import Envelope

HEAD_BYTES = 32 << 10
_MOST_WAITING = 500
_MESSAGES_PER_COMMIT = 20


class SentMail:
    def __init__(self, learner: LearnerClient) -> None:
        self._learner = learner
        self._waiting: deque[Callable[[], Iterable[Listing]]] = deque()
        self._task: asyncio.Task[None] | None = None

    def configure(self, judge: Judge) -> None:
        self._judge = judge

    def notice(self, raw: bytes, envelope: Envelope) -> None:
        """`raw` is a logged-in user's message, or its headers. One with no sender is a bounce."""
        try:
            user = self._judge.names.teacher(envelope.login)
        except BadInput:
            return
        if envelope.sender.strip("<>") and self._judge.recipients.named(envelope.login).treatment.enabled:
            self._queue(partial(self._judge.correspondence.of_sent, _head_of(raw), user, list(envelope.recipients)))

    def notice_scanned(self, message: Message, envelope: Envelope) -> None:
        correspondence, head = self._judge.correspondence, message.parsed.head
        if envelope.login:
            self.notice(message.raw, envelope)
        elif came_through_a_list(head):
            users = [each.user for each in self._judge.recipients.of(envelope) if each.user]
            if users and (marks := correspondence.of_list_mail(head, users)):
                self._queue(lambda: marks)

    async def remember(self, raws: Sequence[bytes], user: str) -> list[str]:
        """For a Sent folder. Returns "learned" or "duplicate" for each, once that is durable."""
        memory = self._judge.memory

        def unerased(raw: bytes) -> list[Listing]:
            listings = self._judge.correspondence.of_sent(_head_of(raw), user, None)
            return [x for x in listings if not memory.listings.has(memo(memory.key[:], "erased", user, x.value))]

        found = await asyncio.to_thread(lambda: list(map(unerased, raws)))
        outcomes = iter(await self._store(listing for listings in found for listing in listings))
        return ["learned" if "added" in [next(outcomes) for _ in listings] else "duplicate" for listings in found]

    def _queue(self, listings: Callable[[], Iterable[Listing]]) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            metrics.errors.add("store")
            return
        self._waiting.append(listings)
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._work())

    async def _work(self) -> None:
        while self._waiting:
            batch: list[Listing] = []
            for _ in range(min(len(self._waiting), _MESSAGES_PER_COMMIT)):
                attempt(batch.extend, self._waiting.popleft()(), otherwise=None)
                await asyncio.sleep(0)  # Scans go in between.
            try:
                await self._store(batch)
            except SpamdError:  # The sweep will find it in the Sent folder.
                metrics.errors.add("store")

    async def _store(self, listings: Iterable[Listing]) -> list[str]:
        outcomes = []
        for chunk in chunks(listings):
            outcomes += await self._learner.ask(requests.AddListings(chunk), list[str])
        return outcomes


def _head_of(raw: bytes) -> bytes:
    start = raw[:HEAD_BYTES]
    return start[: header_end(start)]
