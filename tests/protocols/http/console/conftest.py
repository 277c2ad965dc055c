import pytest

from spamd.store.sqlite import SqliteJournal
from tests.daemon_process import Daemon
from tests.peers.chromium import chromium
from tests.sample_mail import train


@pytest.fixture(scope="package")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A fresh tab, in which any script error or pop-up fails the test."""
    with browser.new_context() as context:
        tab, mishaps = context.new_page(), []
        tab.on("pageerror", lambda error: mishaps.append(error))
        tab.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        yield tab
    assert mishaps == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("console"), max_message_bytes=100_000, policy={"quarantine_score": 10})
    daemon.state.mkdir(0o700)
    # Which words are shaded depends a little on the hash key.
    with SqliteJournal.creating(daemon.state / "journal.db", b"a key for a test"):
        pass
    with daemon:
        train(daemon)
        yield daemon
