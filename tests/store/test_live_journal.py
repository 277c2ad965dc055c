"""Damage to the write-ahead log never loses an acknowledged lesson in silence, and no alarm is false."""

import errno
import os
import random
import shutil
from contextlib import closing

import pytest

from spamd.errors import StoreDamaged, TryLater
from spamd.learning.repair import repair
from spamd.settings.schema import Settings
from spamd.store.sqlite import SqliteJournal
from tests.learning.node import Node
from tests.sample_mail import spam
from tests.store.test_format import FORMAT1
from tests.store.test_repair import flip

LOG, NOTE = "journal.db-wal", "journal.db-writes"


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path / "state", slot_bits=12)


def teach(node, numbers):
    for n in numbers:
        node.learn(spam(n), "spam")


def pause(node):
    node.learner.tick()
    node.learner.tick()


def killed_copy(node):
    """The files as kill -9 leaves them. Closing the journal would fold its log."""
    shutil.rmtree(state := node.state.with_name("killed"), ignore_errors=True)
    return shutil.copytree(node.state, state)


def lessons_found(state):
    node = Node(state, slot_bits=12)
    node.stop(cleanly=False)
    return len(node.writer.lessons.by_id)


def test_no_lesson_depends_on_the_log_once_commits_pause(node):
    teach(node, range(10))
    pause(node)
    state = killed_copy(node)
    (state / LOG).write_bytes(b"")
    assert Node(state, slot_bits=12).digest == node.digest


def test_a_log_damaged_after_any_acknowledgement_loses_nothing_in_silence(node):
    dice, alarms = random.Random(1), 0
    for n in range(0, 90, 3):  # Enough for SQLite to begin the log again.
        teach(node, range(n, n + 3))
        state = killed_copy(node)
        (flip if n % 2 else os.truncate)(state / LOG, dice.randrange((state / LOG).stat().st_size))
        try:
            assert lessons_found(state) == n + 3
        except StoreDamaged:
            alarms += 1
    assert alarms > 10


def test_a_log_that_a_backup_kept_from_being_folded_is_missed(node):
    teach(node, [0])
    pause(node)
    with closing(SqliteJournal(node.state / "journal.db")) as backup, backup.reading():
        backup.head()
        teach(node, [1])
        pause(node)
        state = killed_copy(node)
    node.learner.tick()
    assert not any((node.state / NOTE).read_bytes())
    flip(state / LOG, 100)
    for _ in range(2):
        with pytest.raises(StoreDamaged, match="lost the latest changes"):
            lessons_found(state)
    outcome = repair(Settings(state_dir=str(state)))
    assert (outcome.lessons, outcome.is_all_accounted_for, lessons_found(state)) == (1, False, 1)


def test_no_note_that_a_power_cut_or_another_store_leaves_is_taken_for_damage(node, tmp_path):
    other = Node(tmp_path / "other", slot_bits=12)
    teach(other, range(5))
    teach(node, [0])
    old = (node.state / NOTE).read_bytes()
    teach(node, [1])
    new = (node.state / NOTE).read_bytes()
    torn = old[:8] + new[8:], new[:8] + old[8:], new[:8], b"\1" + new[1:], b"\xff" * 16
    for note in (new, old, b"", *torn, (other.state / NOTE).read_bytes()):
        state = killed_copy(node)
        (state / NOTE).write_bytes(note)
        assert lessons_found(state) == 2


def test_a_note_does_not_keep_an_older_releases_journal_from_opening(node, tmp_path):
    teach(node, [0])
    (state := tmp_path / "older").mkdir()
    shutil.copy(FORMAT1 / "journal.db", state)
    shutil.copy(node.state / NOTE, state)
    assert lessons_found(state) == lessons_found(state) == 83


def test_a_commit_that_fails_is_not_noted(node, monkeypatch):
    teach(node, [0])
    query = node.writer.journal.query
    with monkeypatch.context() as patch:
        patch.setattr(node.writer.journal, "query", lambda sql, *rest: query("?" if sql == "COMMIT" else sql, *rest))
        with pytest.raises(TryLater):
            teach(node, [1])
    teach(node, [0])
    assert lessons_found(killed_copy(node)) == 1
    teach(node, [2])
    assert lessons_found(killed_copy(node)) == 2


def test_the_log_is_folded_if_the_note_cannot_be_written(node, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "pwrite", refuse)
    teach(node, range(3))
    state = killed_copy(node)
    (state / LOG).write_bytes(b"")
    assert lessons_found(state) == 3


def test_what_is_forgotten_has_left_every_file_before_the_answer(node):
    teach(node, range(3))
    identity = node.judge.read(spam(1)).identity.message
    assert identity in (node.state / LOG).read_bytes()
    node.forget(spam(1))
    assert not any(identity in file.read_bytes() for file in killed_copy(node).iterdir())


def test_a_clean_stop_leaves_no_note_to_contradict_a_file_that_is_put_back(node):
    teach(node, range(3))
    node.stop()
    assert {file.name for file in node.state.iterdir()} == {"journal.db", "journal.counts"}
