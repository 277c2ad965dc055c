import pytest

from tests.daemon_process import Daemon
from tests.sample_mail import train


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("record"), ["milter"], workers=2, users={"domains": ["example.org"]}) as daemon:
        train(daemon)
        yield daemon
