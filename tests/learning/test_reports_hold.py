import pytest

from spamd.errors import TryLater
from spamd.learning.learner_requests import Learner
from spamd.learning.shared_memory import LessonIndex
from tests.learning.node import Node
from tests.sample_mail import ham, spam


def copy(number):
    return ham(1).replace(b"Message-ID: <", b"Message-ID: <%d" % number)


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path / "state")


@pytest.mark.parametrize("user", ["", "sales"])
def test_the_latest_report_holds_even_on_a_copy_that_was_reported_before(node, user):
    node.learn(copy(1), "spam", user)
    node.learn(copy(2), "ham", user)
    digest = node.digest
    assert [node.learn(copy(1), "spam", user) for _ in range(2)] == ["relabelled", "duplicate"]
    assert node.verdict(copy(3), user).rule == "REPORTED_SPAM"
    node.undo(last=1)
    assert (node.digest, node.verdict(copy(3), user).rule) == (digest, "REPORTED_HAM")


def test_reports_hold_all_through_the_start_of_a_new_learner(node, monkeypatch):
    node.train(10)
    node.learn(spam(1), "ham", "sales")
    node.forget(ham(1000))
    node.stop(cleanly=False)
    rules, put = set(), LessonIndex.put

    def scan_then_put(*arguments):
        rules.add(node.verdict(spam(1), "sales").rule)
        put(*arguments)

    monkeypatch.setattr(LessonIndex, "put", scan_then_put)
    node.learner = Learner(node.settings, node.memory)
    node.train(20)
    assert rules == {"REPORTED_HAM"}
    assert {node.verdict(ham(n)).rule for n in range(1000, 1020)} == {"REPORTED_HAM"}
    node.forget(spam(1), "sales")
    assert node.verdict(spam(1), "sales").rule != "REPORTED_HAM"


def test_feedback_is_not_acknowledged_into_a_journal_that_was_deleted(node):
    (node.state / "journal.db").unlink()
    with pytest.raises(TryLater, match="deleted or replaced"):
        node.learn(spam(1), "spam")
