import compileall
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.daemon_process import Daemon
from tests.learning.node import Node
from tests.mail.clock import count_steps
from tests.peers.postgres import Postgres


@pytest.fixture(scope="session", autouse=True)
def steady_stopwatch():
    with pytest.MonkeyPatch.context() as patch:
        count_steps(patch, seconds_each=3e-6)
        yield


@pytest.fixture(scope="session", autouse=True)
def compiled_source():
    """Under PYTHONDONTWRITEBYTECODE, each of the hundreds of daemons and commands would compile it afresh."""
    compileall.compile_dir(Path(__file__).parents[1] / "spamd", quiet=2)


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


@pytest.fixture(scope="module")
def postgres():
    home = Path(tempfile.mkdtemp(prefix="spamd-"))
    home.chmod(0o755)
    server = Postgres(home).start()
    yield server
    server.stop()
    shutil.rmtree(home)


@pytest.fixture(params=["sqlite", "postgresql"])
def open_node(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    return lambda **options: Node(tmp_path / "state", url, **options)


@pytest.fixture
def node(open_node):
    return open_node()


@pytest.fixture(scope="module")
def shared_home():
    with tempfile.TemporaryDirectory(prefix="spamd-", ignore_cleanup_errors=True) as path:
        Path(path).chmod(0o755)
        yield Path(path)
