"""Connect to a test's daemon as another system account."""

import os
from contextlib import contextmanager

import pytest

STRANGER, OTHER_STRANGER = 54321, 54322  # With no login, so spamd knows each by its number.

needs_root = pytest.mark.skipif(os.geteuid() != 0 and not os.environ.get("CI"), reason="needs root")


@contextmanager
def account(uid):
    """Sockets that are opened meanwhile belong to that account."""
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
