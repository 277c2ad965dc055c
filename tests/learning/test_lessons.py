"""Each of these runs on SQLite and on PostgreSQL."""

import random
import time

import numpy as np
import pytest

from spamd.errors import TryLater
from tests.sample_mail import ham, spam


def test_learning_is_idempotent(node):
    assert node.learn(spam(1), "spam") == "learned"
    digest = node.digest
    assert node.learn(spam(1), "spam") == "duplicate"
    assert (node.digest, node.status.lessons) == (digest, {"ham": 0, "spam": 1})


def test_a_delivered_copy_is_the_same_message_and_a_reused_message_id_is_not(node):
    node.learn(spam(1), "spam")
    delivered = b"Return-Path: <a@example.org>\nX-Spam-Flag: YES\n" + spam(1)
    assert node.learn(delivered.replace(b"\n", b"\r\n"), "spam") == "duplicate"
    assert node.learn(spam(1) + b"One more line.\n", "spam") == "learned"


def test_a_new_label_replaces_the_old_and_undo_brings_it_back(node):
    node.train()
    node.learn(ham(1), "ham")
    digest = node.digest
    assert node.learn(ham(1), "spam") == "relabelled"
    assert node.status.lessons == {"ham": 30, "spam": 31}
    assert [(entry.label, entry.state) for entry in node.history(last=2).entries] == [
        ("spam", "active"),
        ("ham", "relabelled"),
    ]
    node.undo(last=1)
    assert (node.digest, node.verdict(ham(1)).rule) == (digest, "REPORTED_HAM")


def test_forgetting_removes_every_label_that_a_message_had(node):
    node.train()
    digest = node.digest
    node.learn(ham(1), "ham")
    node.learn(ham(1), "spam")
    assert node.digest != digest
    assert [node.forget(ham(1), "sales"), node.forget(ham(1)), node.forget(ham(1))] == [
        "unknown",
        "forgotten",
        "unknown",
    ]
    assert node.digest == digest


def test_history_selects_by_user_label_and_time(node):
    node.learn(ham(1), "ham")
    node.learn(spam(1), "spam", "sales")
    middle = time.time()
    node.learn(ham(2), "ham", "sales")
    assert [node.history(**selection).total for selection in ({}, {"user": "sales"}, {"user": ""})] == [3, 2, 1]
    assert [(entry.user, entry.label) for entry in node.history(since=middle).entries] == [("sales", "ham")]
    assert node.history(user="sales", label="spam", source="test").spam == 1
    assert node.history(up_to=node.history().entries[1].id).total == 2


def test_removing_a_user_erases_what_they_taught_from_every_file(node):
    node.train()
    digest = node.digest
    node.learn_all(map(spam, range(10)), "spam", "departed@example.org")
    node.learner.save()
    traces = [b"departed@example.org", node.judge.read(spam(3)).sample().tokens[100:164]]

    def found():
        return [any(trace in path.read_bytes() for path in node.state.iterdir()) for trace in traces]

    assert found() == [True, True]
    assert node.undo(user="departed@example.org").total == 10
    assert (found(), node.digest, list(node.state.glob("*.counts"))) == ([False, False], digest, [])


def test_a_flood_evicts_its_own_lessons_and_undo_restores_the_rest(open_node):
    node = open_node(cap=100)
    node.learn_all(map(spam, range(80)), "spam")
    node.learn_all(map(spam, range(100, 105)), "spam", "quiet")
    node.learn_all(map(spam, range(200, 300)), "spam", "flood")

    def active(user):
        return sum(entry.state == "active" for entry in node.history(user=user).entries)

    assert [active(""), active("quiet"), active("flood")] == [80, 5, 15]
    node.undo(user="flood")
    node.learn_all(map(spam, range(300, 315)), "spam")
    digest = node.digest
    node.learn_all(map(spam, range(400, 420)), "spam")
    assert node.status.lessons["spam"] == 100
    node.undo(last=20)
    assert node.digest == digest


def test_the_journal_stays_bounded_past_the_cap(open_node):
    node = open_node(cap=50)
    for start in range(0, 400, 20):
        node.learn_all(map(spam, range(start, start + 20)), "spam")
    assert len(node.writer.journal.ids()) <= 125
    assert node.status.lessons["spam"] == 50
    assert np.array_equal(node.memory.counts, node.journal_sum())


def test_a_failed_commit_changes_nothing(node, monkeypatch):
    node.train()
    digest = node.digest

    def refuse(*_):
        raise TryLater("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(node.writer.journal, "write", refuse)
        for change in (lambda: node.learn(ham(1000), "spam"), lambda: node.undo(last=7)):
            with pytest.raises(TryLater, match="disk is full"):
                change()
            assert node.digest == digest
    assert node.learn(ham(1000), "spam") == "relabelled"


@pytest.mark.parametrize("seed", range(3))
def test_counts_always_equal_the_journals_sum(open_node, seed):
    dice, node = random.Random(seed), open_node(cap=(12, 24, 100)[seed], slot_bits=12)
    node.train(10 * seed)  # Enough, for some, to bound the users.
    for _ in range(200):
        raw, user = dice.choice([ham, spam])(dice.randrange(15)), dice.choice(["", "", "sales", "support"])
        label, step, digest = dice.choice(["ham", "spam"]), dice.random(), node.digest
        if step < 0.7:
            rows = len(node.writer.lessons.by_id)
            [outcome] = node.learn_all([raw], label, user, observed=bool(user) and dice.random() < 0.4)
            if step < 0.1 and len(node.writer.lessons.by_id) == rows + 1:
                assert (outcome != "duplicate", node.undo(last=1).total, node.digest) == (True, 1, digest)
        elif step < 0.82:
            node.forget(raw, user)
        elif step < 0.9:
            node.undo(user=user, label=label, last=dice.randrange(4))
        elif step < 0.94:
            node.learner.save()
        else:
            node.restart(cleanly=dice.random() < 0.5)
            assert node.digest == digest
        assert np.array_equal(node.memory.counts, node.journal_sum())  # A count below zero would have wrapped.
