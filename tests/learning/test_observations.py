"""An observation is the weakest kind of lesson."""

import pytest

from spamd.bayes.classifier import SPAM
from spamd.learning import requests
from tests.learning.node import Node
from tests.sample_mail import ham, spam


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    node.train()
    return node


def observe(node, raw, label, user="sales"):
    return node.learn_all([raw], label, user, observed=True)[0]


def next_copy(raw):
    return raw.replace(b"Message-ID: <", b"Message-ID: <next")


def active(node, **selection):
    return [(entry.kind, entry.label) for entry in node.history(**selection).entries if entry.state == "active"]


@pytest.mark.parametrize("reporter", ["", "sales"])
@pytest.mark.parametrize("copy", [bytes, next_copy])
def test_it_never_overrules_a_report(node, reporter, copy):
    node.learn(spam(1), "ham", reporter)
    digest = node.digest
    assert (observe(node, copy(spam(1)), "spam"), node.digest) == ("duplicate", digest)


@pytest.mark.parametrize("reporter", ["", "sales"])
def test_a_report_replaces_it_until_that_is_undone(node, reporter):
    observe(node, spam(1), "ham")
    digest = node.digest
    node.learn(spam(1), "spam", reporter)
    assert active(node, kind="observation") == []
    node.undo(last=1)
    assert node.digest == digest


def test_it_holds_for_no_copy_until_its_user_says_so(node):
    before = node.verdict(next_copy(ham(1)), "sales")
    observe(node, ham(1), "spam")
    assert node.verdict(next_copy(ham(1)), "sales") == before
    assert node.learn(ham(1), "spam", "sales") == "learned"
    assert node.verdict(next_copy(ham(1)), "sales").rule == "REPORTED_SPAM"


def test_it_follows_the_message_and_leaves_with_its_user(node):
    digest = node.digest
    outcomes = [observe(node, ham(1), label) for label in ("spam", "spam", "ham")]
    assert (outcomes, active(node, user="sales")) == (["learned", "duplicate", "relabelled"], [("observation", "ham")])
    node.undo(user="sales")
    assert node.digest == digest


def test_at_the_cap_observations_go_first(tmp_path):
    node = Node(tmp_path, cap=20)
    node.learn_all(map(spam, range(10)), "spam", "sales")
    node.learn_all(map(spam, range(100, 125)), "spam", "support", observed=True)
    node.learn_all(map(spam, range(10, 20)), "spam")
    assert sorted(active(node)) == [("administrator", "spam")] * 10 + [("report", "spam")] * 10
    observe(node, spam(200), "spam", "support")
    assert (len(active(node)), active(node, kind="observation")) == (20, [])


def issue(n):
    return (
        f"From: Garden Weekly <news@garden.example>\nSubject: Garden Weekly {n}\nMessage-ID: <{n}@garden.example>\n\n"
        f"Exclusive offer: FREE bulbs with every trellis. Issue {n} is all about mulch, ferns and pruning.\n"
    ).encode()


def test_a_rescue_takes_back_observations_that_an_older_release_stored_with_no_sketch(node):
    for n, raw in enumerate([*map(issue, range(12)), spam(1)]):
        sample = node.judge.read(raw).sample(with_sketch=False)
        node.ask(requests.Learn([sample], SPAM, f"user{n % 4}", "test", True))
    assert node.verdict(issue(50), "colleague").label == "spam"
    node.learn(issue(40), "ham", "sales")
    assert node.verdict(issue(50), "colleague").label != "spam"
    assert active(node, kind="observation") == [("observation", "spam")]


@pytest.mark.parametrize("rescuer", ["", "sales"])
def test_a_rescue_takes_back_everyones_observations_of_similar_mail(node, rescuer):
    for n in range(12):
        observe(node, issue(n), "spam", f"user{n % 4}")
    observe(node, spam(1), "spam", "user1")
    digest = node.digest
    assert node.verdict(issue(50), "colleague").label == "spam"
    node.learn(issue(40), "ham", rescuer)
    assert node.verdict(issue(50), "colleague").label != "spam"
    assert observe(node, issue(13), "spam", "user1") == "duplicate"
    assert active(node, kind="observation") == [("observation", "spam")]
    node.undo(last=1)
    assert node.digest == digest
