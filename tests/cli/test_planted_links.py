"""The daemon's account can write in state_dir, and must gain nothing when root then runs a command."""

import os
import shutil
from pathlib import Path

import pytest

from spamd.cli.imap_folders import Bookmarks
from spamd.errors import NotAllowed
from spamd.mailboxes.imap import ImapUrl
from spamd.private_files import as_owner_of
from spamd.settings.schema import Settings
from tests.cli.commands import as_json
from tests.daemon_process import Daemon
from tests.peers import missing

NOBODY = 65534


@pytest.fixture
def planted(ready, home):
    """A stopped daemon's state, which belongs to another account, and a folder that only root may read."""
    if os.geteuid():
        missing("only root has rights to lose")
    daemon = Daemon(home)
    home.chmod(0o755)
    daemon.state.mkdir(0o700)
    os.chown(daemon.state, NOBODY, NOBODY)
    daemon.backup, daemon.private = home / "backup", home / "private"
    as_json(ready, "backup", daemon.backup)
    as_json(daemon, "restore", daemon.backup)
    daemon.private.mkdir(0o700)
    shutil.copy(daemon.state / "journal.db", daemon.private / "file")
    (daemon.private / "file").chmod(0o644)
    return daemon


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mode, path.stat().st_uid) for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("token", "status"),
        ("spamd.sock", "status"),
        ("token", "serve"),
        ("verdicts.db", "serve"),
        ("journal.db", "serve"),
        ("journal.counts", "serve"),
        ("journal.db", "backup {home}/new"),
        ("journal.db-wal", "repair"),
        ("journal.db", "restore {home}/backup"),
        ("nightly", "backup {home}/state/nightly"),
    ],
)
def test_root_refuses_a_link(planted, name, command):
    before = contents(planted.private)
    (planted.state / name).unlink(missing_ok=True)
    (planted.state / name).symlink_to(planted.private / "file")
    run = planted.cli(*command.format(home=planted.home).split())
    assert (run.returncode, f"{name} is a link".encode() in run.stderr) == (os.EX_NOPERM, True)
    assert contents(planted.private) == before


def test_restore_writes_through_no_link_and_leaves_its_files_to_the_owner(planted):
    before = contents(planted.private)
    (planted.state / "journal.db").unlink()
    for name in ("journal.db", ".journal.db.new", ".journal.counts.new", "journal.db-wal"):
        (planted.state / name).symlink_to(planted.private / "file")
    (planted.state / "imap").symlink_to(planted.private)
    assert as_json(planted, "restore", planted.backup, "--replace")["lessons"] == 60
    assert contents(planted.private) == before
    assert (planted.state / "journal.db").lstat().st_uid == NOBODY


def test_a_link_that_is_planted_too_late_to_be_seen_leads_nowhere(planted):
    (planted.state / "late").symlink_to(planted.private / "file")
    with pytest.raises(PermissionError), as_owner_of(planted.state):
        Path(planted.state / "late").read_bytes()
    assert (os.geteuid(), os.getegid()) == (0, 0)


def test_a_bookmark_is_neither_read_nor_removed_through_a_link(planted):
    os.chown(planted.state, 0, 0)  # Root keeps bookmarks there only if the folder is its own.
    (planted.state / "imap").symlink_to(planted.private)
    bookmarks = Bookmarks(Settings(state_dir=str(planted.state)), "ham", None, from_start=True, dry_run=False)
    with pytest.raises(NotAllowed, match="imap is a link"):
        bookmarks.file_for(ImapUrl.parse("imaps://sales@mail.example.org/INBOX"))
