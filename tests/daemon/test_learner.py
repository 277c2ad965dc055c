import asyncio
from types import SimpleNamespace

import pytest

from spamd.daemon.learner import _Queue
from spamd.learning.requests import GetStatus, frame


def serve(answer, count, sent):
    """Queue that many requests in one turn, and wait until all are answered or the learner ends."""

    async def run():
        ended = asyncio.get_running_loop().create_future()

        def write(data):
            sent.append(data)
            if len(sent) == count:
                ended.set_result(None)

        queue = _Queue(SimpleNamespace(answer=answer), ended)
        for number in range(count):
            queue.add(SimpleNamespace(is_closing=bool, write=write), number, GetStatus())
        await ended

    asyncio.run(run())


def test_requests_that_arrive_together_share_commits_of_a_bounded_size():
    serve(lambda batch: [len(batch)] * len(batch), 700, sent := [])
    assert sent == [frame((number, "", 500 if number < 500 else 200)) for number in range(700)]


def test_a_fault_ends_the_learner_and_nothing_is_acknowledged():
    with pytest.raises(ZeroDivisionError):
        serve(lambda batch: 1 / 0, 700, sent := [])
    assert not sent
