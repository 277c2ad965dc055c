"""`make live` runs these, on the package that it has just built. They take too long for `make test`."""

import os
import shutil
from pathlib import Path

import pytest

from spamd import __version__
from tests.peers import booted

SUITE = os.environ.get("SPAMD_LIVE")
collect_ignore_glob = [] if SUITE else ["test_*.py"]


@pytest.fixture
def host(home):
    (package,) = (Path(__file__).parents[2] / "dist").glob(f"spamd-bayes_{__version__}_*.deb")
    with booted.running(SUITE, home) as host:
        shutil.copy(package, host.root / "srv/spamd-bayes.deb")
        yield host
