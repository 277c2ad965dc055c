import time

import pytest
from msgspec.structs import replace

from spamd.errors import TryLater
from spamd.learning import requests, users
from spamd.learning.history import Selection
from spamd.store.listing import Listing
from tests.learning.node import Node
from tests.sample_mail import ham, spam


def learn_at(node, monkeypatch, offset, raw):
    with monkeypatch.context() as patch:
        wrong = int((time.time() + offset) * 1e9)
        patch.setattr(time, "time_ns", lambda: wrong)
        node.learn(raw, "spam")


def test_a_wrong_clock_spoils_neither_ids_nor_since(node, monkeypatch):
    for n, offset in enumerate([-7200, 300 * 365 * 86400, -3600, -1e9, -3500, 0]):
        learn_at(node, monkeypatch, offset, spam(n))
    assert node.history().entries[0].id < 2**53
    assert node.status.last_feedback <= time.time()
    assert [node.history(since=time.time() - span).total for span in (600, 5000)] == [1, 4]


def test_ids_rise_past_one_that_was_undone_before_a_restart(node):
    ids = []
    for n in range(8):
        node.learn(spam(n), "spam")
        ids.append(node.undo(last=1).entries[0].id)
        node.restart()
    assert ids == sorted(set(ids))


def test_a_lesson_keeps_its_kind(node):
    node.learn(ham(1), "ham")
    node.learn(ham(2), "ham", "sales")
    node.learn_all([ham(3)], "ham", "sales", observed=True)
    node.restart()
    assert [entry.kind for entry in node.history().entries] == ["observation", "report", "administrator"]


def test_rename_and_erase_reach_every_node_and_every_kind_of_row(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(users, "_LESSONS_PER_RENAME", 7)
    url = postgres.new_database()
    first, second = Node(tmp_path / "first", url), Node(tmp_path / "second", url)
    first.train(10)
    before = first.digest
    first.learn_all(map(spam, range(9)), "ham", "sales")
    first.learn_all([ham(3)], "ham", "sales", observed=True)
    rows = [Listing(0, "deny", "sales", "a.example", 0), Listing(0, "correspondents", "sales", "c0ffee", 2**40)]
    first.ask(requests.AddListings(rows))
    second.learner.tick()
    verdict = second.verdict(spam(1), "sales")
    assert [first.ask(requests.RenameUser("sales", "shop")) for _ in range(2)] == [False, True]
    second.learner.tick()
    assert second.ask(requests.GetUsers()) == {"shop": users.Holdings(9, 1, entries=1, correspondents=1)}
    assert (replace(second.verdict(spam(1), "shop"), user="sales"), second.digest) == (verdict, first.digest)
    assert second.memory.listings.holds("correspondents", "shop", "c0ffee")
    second.ask(requests.EraseUser("shop"))
    first.learner.tick()
    assert (first.ask(requests.GetUsers()), first.digest) == ({}, before)


def test_a_rename_that_cannot_be_stored_changes_nothing(node, monkeypatch):
    def full(*_, **__):
        raise TryLater("The disk is full.")

    node.train(10)
    node.learn_all(map(spam, range(3)), "ham", "sales")
    before = node.digest, node.verdict(spam(1), "sales"), node.verdict(spam(1), "shop")
    monkeypatch.setattr(node.writer.journal, "write", full)
    with pytest.raises(TryLater):
        node.ask(requests.RenameUser("sales", "shop"))
    assert (node.digest, node.verdict(spam(1), "sales"), node.verdict(spam(1), "shop")) == before


def test_a_lessons_text_is_found_and_kept_before_its_commit_and_after(tmp_path):
    node = Node(tmp_path, slot_bits=12)
    samples = [replace(node.judge.read(spam(n)).sample(), subject=f"Größe {n}") for n in range(4)]
    node.ask(requests.Learn(samples[:2], 1, "sales", "test"))
    *_, undone = node.learner.answer(
        [
            requests.Learn(samples[2:], 1, "sales", "test"),
            requests.RenameUser("sales", "shop"),
            requests.Undo(Selection(search='"GRÖSSE 3"'), 9),
        ]
    )
    assert [entry.subject for entry in undone.entries] == ["Größe 3"]
    node.restart()
    assert [(x.user, x.subject) for x in node.history(search="größe").entries] == [
        ("shop", f"Größe {n}") for n in (2, 1, 0)
    ]
