import shutil
import tempfile
from pathlib import Path

import pytest

from tests.daemon_process import Daemon


@pytest.fixture
def home():
    """A scratch folder whose path is short enough for Unix sockets, and which peers' accounts can enter."""
    path = Path(tempfile.mkdtemp(prefix="spamd-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def start_daemon(home):
    started = []

    def start(*listeners, **settings):
        started.append(Daemon(home / f"node{len(started)}", listeners, **settings))
        return started[-1].start()

    yield start
    for daemon in started:
        daemon.stop()


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()
