import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def tmp_path():
    """In memory. A killed process loses nothing that it wrote, so a disk would only slow these tests down."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as path:
        yield Path(path)
