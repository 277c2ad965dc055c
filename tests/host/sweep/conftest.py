import pytest

from tests.daemon_process import Daemon


@pytest.fixture(scope="module")
def site(shared_home):
    policy = {"recipients": {"private@example.org": {"enabled": False}}}
    with Daemon(shared_home / "daemon", max_message_bytes=20_000, policy=policy) as daemon:
        yield daemon
