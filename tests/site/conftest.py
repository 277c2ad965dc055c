import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def shared_home():
    with tempfile.TemporaryDirectory(prefix="spamd-", ignore_cleanup_errors=True) as path:
        Path(path).chmod(0o755)
        yield Path(path)
