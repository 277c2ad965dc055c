import shutil
import tempfile
from pathlib import Path

import pytest

from tests.peers.postgres import Postgres
from tests.store.node import Node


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
