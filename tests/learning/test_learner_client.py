import asyncio
import socket

import pytest

from spamd.errors import TryLater
from spamd.learning import learner_client as link
from spamd.learning.requests import Forget


def test_requests_do_not_pile_up_for_a_learner_that_never_reads(monkeypatch):
    monkeypatch.setattr(link, "_MOST_UNSENT_BYTES", 1 << 20)

    async def ask_in_vain(address):
        learner = link.LearnerClient(address)
        for _ in range(20):
            with pytest.raises(TryLater):
                await learner.ask(Forget([bytes(1 << 19)], ""), list, seconds=0.02)
        connection = await learner._connected()
        assert connection.transport.get_write_buffer_size() < 2 << 20
        assert not connection.waiting
        connection.transport.abort()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")
        listener.listen()
        asyncio.run(ask_in_vain(listener.getsockname()))
