import os
import random

import pytest

from spamd.errors import BadInput, StoreDamaged, TryLater
from spamd.learning.restore import restore
from spamd.settings.schema import Settings
from spamd.store.state_dir import lock_state_dir
from tests.learning.node import Node
from tests.peers import missing
from tests.sample_mail import ham, spam


@pytest.fixture
def original(tmp_path):
    node = Node(tmp_path / "original")
    node.train()
    node.learn(ham(1000), "spam")
    node.learn(spam(1), "ham", "sales")
    node.backup = node.back_up(tmp_path / "backup")
    return node


def test_a_backup_keeps_the_digest_there_and_back(original, node, tmp_path):
    node.stop()
    assert restore(node.settings, original.backup, replace=False) == 62
    node.start()
    assert (node.digest, node.history()) == (original.digest, original.history())
    restore(Settings(state_dir=str(tmp_path / "back")), node.back_up(tmp_path / "second"), replace=False)
    assert Node(tmp_path / "back").digest == original.digest


def test_restore_replaces_lessons_only_when_told_to(original, node):
    node.learn(spam(5), "spam")
    digest = node.digest
    node.stop()
    with pytest.raises(BadInput, match="already holds 1 lesson\\."):
        restore(node.settings, original.backup, replace=False)
    node.start()
    assert node.digest == digest
    node.stop()
    restore(node.settings, original.backup, replace=True)
    node.start()
    assert node.digest == original.digest


def test_a_cut_or_changed_backup_is_refused_whole(original, tmp_path):
    whole, dice, target = original.backup.read_bytes(), random.Random(1), tmp_path / "target"
    cuts = [whole[:size] for size in [0, 15, len(whole) - 36, len(whole) - 1, *dice.sample(range(len(whole)), 20)]]
    flips = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in dice.sample(range(len(whole)), 40)]
    for broken in [*cuts, *flips, whole + b"x"]:
        original.backup.write_bytes(broken)
        with pytest.raises((StoreDamaged, BadInput)):
            restore(Settings(state_dir=str(target)), original.backup, replace=True)
        assert not target.exists()


def test_a_backup_from_a_later_release_says_so(original):
    original.backup.write_bytes(original.backup.read_bytes().replace(b"backup 2\n", b"backup 3\n", 1))
    with pytest.raises(BadInput, match="Upgrade spamd"):
        restore(original.settings, original.backup, replace=True)


def test_restore_refuses_while_the_daemon_runs(original, monkeypatch):
    monkeypatch.setattr("spamd.store.state_dir._LOCK_WAIT_SECONDS", 0)
    lock = lock_state_dir(original.state)
    with pytest.raises(TryLater, match="already running"):
        restore(original.settings, original.backup, replace=True)
    os.close(lock)


def test_what_root_restores_belongs_to_the_daemons_account(original, tmp_path):
    if os.geteuid():
        missing("only root can give files away")
    (tmp_path / "target").mkdir()
    os.chown(tmp_path / "target", 65534, 65534)
    restore(Settings(state_dir=str(tmp_path / "target")), original.backup, replace=False)
    files = [(path.name, path.stat().st_uid, path.stat().st_mode & 0o777) for path in (tmp_path / "target").iterdir()]
    assert sorted(files) == [("journal.counts", 65534, 0o600), ("journal.db", 65534, 0o600)]
