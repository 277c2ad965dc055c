"""kill -9 before each step that touches a file, and damage done while the daemon is down."""

import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from itertools import count

import numpy as np
import pytest

from spamd.errors import ConfigError, StoreDamaged
from spamd.learning.restore import restore
from spamd.settings.schema import Settings
from tests.learning.node import Node
from tests.sample_mail import ham, spam

STEPS = {"execute", "executemany", "write", "fsync", "replace", "unlink", "close", "connect"}


@pytest.fixture
def prepared(tmp_path):
    node = Node(tmp_path / "prepared", slot_bits=12)
    node.train(10)
    node.learner.save()
    node.learn(spam(1), "spam")  # Newer than the snapshot.
    node.before = node.digest
    node.stop(cleanly=False)
    return node


def finishes(prepare, action, fatal_step, methods=()):
    """Run `action` in a child that is killed at one of its steps; return whether it got to the end.

    The steps are the system's calls that touch a file, and any Python `methods` that are named.
    """
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return code == 0
    code, steps = 1, count()

    def watch(frame, event, function):
        is_step = function.__name__ in STEPS if event == "c_call" else frame.f_code.co_name in methods
        if is_step and event in ("c_call", "return") and next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        subject = prepare()
        sys.setprofile(watch)
        action(subject)
        code = 0
    finally:
        os._exit(code)


def outcomes(prepared, prepare, action):
    """The digest found after a kill at each step in turn, and lastly after no kill."""
    state, digests = prepared.state.with_name("victim"), []
    for fatal_step in count():
        shutil.rmtree(state, ignore_errors=True)
        shutil.copytree(prepared.state, state)
        finished = finishes(lambda: prepare(state), action, fatal_step)
        node = Node(state, slot_bits=12)
        assert np.array_equal(node.memory.counts, node.journal_sum())
        digests.append(node.digest)
        node.stop(cleanly=False)
        if finished:
            assert len(digests) > 4
            return digests
    raise AssertionError


@pytest.mark.parametrize(
    "action",
    [
        pytest.param(lambda node: node.learn(ham(1), "ham"), id="learn"),
        pytest.param(lambda node: node.learn(spam(1), "ham"), id="relabel"),
        pytest.param(lambda node: node.undo(last=3), id="undo"),
    ],
)
def test_a_killed_change_happens_whole_or_not_at_all(prepared, action):
    digests = outcomes(prepared, lambda state: Node(state, slot_bits=12), action)
    done = digests.index(digests[-1])
    assert done > 0
    assert digests == [prepared.before] * done + [digests[-1]] * (len(digests) - done)


def test_a_killed_snapshot_loses_nothing(prepared):
    assert set(outcomes(prepared, lambda state: Node(state, slot_bits=12), lambda n: n.learner.save())) == {
        prepared.before
    }


def test_a_killed_restore_leaves_the_old_store_or_the_new(prepared, tmp_path):
    other = Node(tmp_path / "other", slot_bits=12)
    other.train(5)
    backup = other.back_up(tmp_path / "backup")
    digests = outcomes(
        prepared, lambda state: Settings(state_dir=str(state)), lambda s: restore(s, backup, replace=True)
    )
    assert (set(digests), digests[-1]) == ({prepared.before, other.digest}, other.digest)


def test_start_up_uses_the_snapshot_and_rebuilds_a_damaged_one(prepared):
    prepared.start()
    assert (prepared.writer.rebuilt, prepared.digest) == (False, prepared.before)
    whole = (prepared.state / "journal.counts").read_bytes()
    for damaged in (b"", whole[:-9], whole[:999] + b"\xff\x00\xff" + whole[1002:]):
        prepared.stop()
        (prepared.state / "journal.counts").write_bytes(damaged)
        prepared.start()
        assert (prepared.writer.rebuilt, prepared.digest) == (True, prepared.before)


def run_sql(path, sql):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(sql)


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"not a database" * 999),
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "deleted": lambda path: path.unlink(),
    "row lost": lambda path: run_sql(path, "DELETE FROM spamd_lessons WHERE id = (SELECT min(id) FROM spamd_lessons)"),
    "label changed": lambda path: run_sql(path, "UPDATE spamd_lessons SET label = 1"),
    "tokens changed": lambda path: run_sql(path, "UPDATE spamd_tokens SET tokens = zeroblob(length(tokens))"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_journal_is_reported_and_never_replaced_in_silence(prepared, kind):
    DAMAGE[kind](prepared.state / "journal.db")
    for _ in range(2):
        with pytest.raises(StoreDamaged, match=r"journal\.db is (damaged|missing).*backup"):
            prepared.start()


def test_a_journal_from_a_later_release_is_left_alone(prepared):
    run_sql(prepared.state / "journal.db", "UPDATE spamd_meta SET format = 3")
    with pytest.raises(ConfigError, match="Upgrade spamd"):
        prepared.start()
