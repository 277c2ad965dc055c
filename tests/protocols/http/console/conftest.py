import pytest

from spamd.store.sqlite import SqliteJournal
from tests.daemon_process import Daemon
from tests.peers.chromium import chromium
from tests.sample_mail import train


@pytest.fixture(scope="package")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="package")
def window(browser):
    """A tab is much cheaper than a window, and has its own session."""
    with browser.new_context() as context:
        context.new_page()  # Or the window would close with each test's tab.
        yield context


def watched_tab(context):
    """Any script error or pop-up fails the test."""
    with context.new_page() as tab:
        mishaps = []
        tab.on("pageerror", lambda error: mishaps.append(error))
        tab.on("dialog", lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()))
        yield tab
    assert mishaps == []


@pytest.fixture
def page(window):
    yield from watched_tab(window)


@pytest.fixture
def page_with_own_clock(browser):
    with browser.new_context() as context:
        context.clock.install()
        yield from watched_tab(context)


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
