"""Private instances of the real programs that spamd works with."""

import os
import shutil

import pytest

SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])


def missing(reason):
    """Skip the test, or fail it in CI, where every peer is installed."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(program, *, root=False):
    """Return the path of a peer's program."""
    path = shutil.which(program, path=SEARCH_PATH)
    if not path:
        missing(f"{program} is not installed")
    if root and os.geteuid() != 0:
        missing(f"{program} runs only as root")
    return path
