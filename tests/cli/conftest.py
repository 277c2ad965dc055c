import tempfile

import pytest

from tests.daemon_process import Daemon
from tests.sample_mail import train


@pytest.fixture(scope="module")
def ready():
    """One trained daemon for a whole module."""
    with tempfile.TemporaryDirectory() as home, Daemon(home, max_message_bytes=20_000, workers=2) as daemon:
        train(daemon)
        yield daemon
