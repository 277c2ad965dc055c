"""One user can never spoil another's mail. benchmarks/influence.py measures the same on real mail."""

import random
import time
from dataclasses import dataclass

import pytest

from spamd.learning.rounds import HALF_A_ROUND, Rounds
from tests.learning.node import Node
from tests.learning.varied_mail import many, mistakes, trained, varied
from tests.sample_mail import ham, spam, train

FLOODS = {
    "near copies": ([varied("spam", 1, leaning=0.9) + b"%d\n" % n for n in range(300)], "spam"),
    "true spam": (many("spam", 1000, 300), "spam"),
    "true ham": (many("ham", 1000, 300), "ham"),
    "ham as spam": (many("ham", 1000, 300), "spam"),
    "spam as ham": (many("spam", 1000, 300), "ham"),
}


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    node = trained(tmp_path_factory.mktemp("site"))
    node.before = mistakes(node)
    return node


@pytest.fixture
def site(shared_site):
    digest, lessons = shared_site.digest, shared_site.history().total
    yield shared_site
    shared_site.undo(last=shared_site.history().total - lessons)
    assert shared_site.digest == digest


def assert_no_worse(after, before):
    assert after[0] <= before[0] and after[1] <= before[1] + 6


def copy(raw, number):
    return raw.replace(b"Message-ID: <", b"Message-ID: <%d" % number) + b"Issue %d\n" % number


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_leaves_a_bystanders_mail_alone(site, flood):
    site.learn_all(*FLOODS[flood], "one", observed=flood == "true ham")
    assert_no_worse(mistakes(site), site.before)
    assert sum(not entry.personal for entry in site.history(user="one").entries) <= 60


def test_forgetting_some_of_a_flood_does_not_set_the_rest_free(site):
    site.learn_all(flood := many("spam", 1000, 60), "ham", "one")
    for raw in flood[1::2]:
        site.forget(raw, "one")
    # The flood may have finished the administrator's last round before it began one of its own.
    assert sum(not entry.personal for entry in site.history(user="one").entries) in range(3, 7)


@pytest.mark.parametrize("swept", [False, True])
def test_a_flood_at_the_cap_does_no_more_and_undo_brings_the_quality_back(tmp_path, swept):
    node = trained(tmp_path, each=450, users="abcde" if swept else ("",), observed=swept, cap=450)
    before = mistakes(node)
    for flood in ("near copies", "spam as ham"):
        node.learn_all(*FLOODS[flood], "one")
    assert_no_worse(mistakes(node), before)
    node.undo(user="one")
    assert_no_worse(mistakes(node), before)


def test_a_full_store_is_no_worse_than_a_fresh_one_of_its_size(tmp_path):
    full, fresh = trained(tmp_path / "full", each=450, cap=150), trained(tmp_path / "fresh", each=75)
    assert_no_worse(mistakes(full), mistakes(fresh))


def test_it_takes_two_users_to_junk_what_was_ham(site):
    newsletters = [raw for raw in many("ham", 2000, 60) if site.verdict(raw).label == "ham"][:8]
    assert len(newsletters) == 8
    for raw in newsletters:
        before = site.verdict(copy(raw, 0), "colleague").score
        site.learn_all([copy(raw, n) for n in range(1, 5)], "spam", "one")
        assert (site.verdict(copy(raw, 0), "colleague").score, site.verdict(copy(raw, 0), "one").label) == (
            before,
            "spam",
        )
        site.learn(copy(raw, 5), "spam", "two")
        assert site.verdict(copy(raw, 0), "colleague").label == "spam"
        site.undo(last=5)


def test_one_user_does_not_junk_an_unsure_newsletter_for_others(site):
    issues = (varied("spam", n, leaning=0.2) for n in range(500, 600))
    linked = (b"From: news@garden.example\n" + raw.partition(b"\n")[2] + b"https://garden.example/\n" for raw in issues)
    unsure = next(raw for raw in linked if site.verdict(raw).label == "unsure")
    site.learn(copy(unsure, 1), "spam", "one")
    assert [site.verdict(unsure, user).label for user in ("one", "colleague")] == ["spam", "unsure"]


def test_each_rescue_teaches_however_many_came_before(site):
    for raw in many("spam", 3000, 30):
        before = site.verdict(raw, "colleague").log_odds
        site.learn(raw, "ham", "one")
        assert site.verdict(raw, "colleague").log_odds < before


def test_lessons_last_once_others_have_taught_as_much_or_a_day_has_passed(site, monkeypatch):
    def lasting():
        return sum(not entry.personal for entry in site.history(user="one").entries)

    def wait_a_day():
        tomorrow = time.time_ns() + 86_401 * 10**9
        monkeypatch.setattr(time, "time_ns", lambda: tomorrow)

    wait_a_day()
    site.learn_all(many("spam", 3000, 5), "ham", "one")
    assert lasting() == 3
    site.learn_all(many("spam", 3010, 5), "ham", "two")
    site.learn_all(many("spam", 3020, 5), "ham", "one")
    assert lasting() == 6
    wait_a_day()
    site.learn_all(many("spam", 3030, 5), "ham", "one")
    assert lasting() == 9


def test_a_one_person_site_is_as_good_as_the_administrators_but_judges_nobody_else(tmp_path, site):
    node = trained(tmp_path, users=("only",))
    assert not any(entry.personal for entry in node.history().entries)
    assert_no_worse(mistakes(node, "only"), site.before)
    obvious = varied("spam", 9000, leaning=0.9)
    assert [node.verdict(obvious, user).rule for user in ("only", None, "other")] == [*["LOOKS_SPAM"] * 2, "NOT_READY"]
    assert node.status.sole_teachers == ["only"]
    for start in range(500, 530, 3):
        for label in ("ham", "spam"):
            node.learn_all(many(label, start, 3), label, "second")
            node.learn_all(many(label, start + 100, 3), label, "only")
    assert (node.verdict(obvious, "other").rule, node.status.sole_teachers) == ("LOOKS_SPAM", [])


def test_a_trap_is_bounded_from_the_start_and_never_makes_a_site_ready(tmp_path):
    node = Node(tmp_path)
    node.learn_all(map(ham, range(30)), "ham")
    node.learn_all(map(spam, range(100)), "spam", "(traps)", observed=True, source="trap")
    assert node.status.needs == {"ham": 0, "spam": 20}
    assert sum(not entry.personal for entry in node.history(source="trap").entries) <= 30


def test_a_trap_seconds_no_report(site):
    raw = min(many("ham", 2000, 60), key=lambda raw: site.verdict(raw).score)
    site.learn_all([copy(raw, 1)], "spam", "(traps)", observed=True, source="trap")
    site.learn(copy(raw, 2), "spam", "one")
    site.learn_all([copy(raw, 3)], "spam", "(traps)", observed=True, source="trap")
    assert [entry.personal for entry in site.history(last=3).entries] == [True] * 3


def test_the_reply_and_history_say_when_a_lesson_stays_personal(start_daemon):
    daemon = start_daemon()
    train(daemon)
    assert daemon.call("/v1/learn/spam?user=sales", ham(1))["personal"] is True
    assert daemon.call("/v1/learn/ham?user=sales", ham(2))["personal"] is False
    assert b"1 personal" in daemon.cli("learn", "spam", "--user", "sales", input=ham(3)).stdout
    assert [entry["personal"] for entry in daemon.call("/v1/history?user=sales")["entries"]] == [True, False, True]
    assert daemon.cli("history", "--user", "sales").stdout.count(b" personal ") == 2


@dataclass(frozen=True)
class Member:
    id: int
    teacher: str
    cost: int
    round: int = 1
    label: int = 0
    bounded: int = 1


@pytest.mark.parametrize("seed", range(20))
def test_who_is_within_a_round_does_not_depend_on_the_order_of_changes(seed):
    dice, rounds, present, within = random.Random(seed), Rounds(), set(), set()
    members = [Member(n, dice.choice("ab"), dice.choice([100, 600, 1024, HALF_A_ROUND])) for n in range(25)]
    for member in dice.choices(members, k=200):
        for moved, is_within in (rounds.remove if member in present else rounds.add)(member):
            (within.add if is_within else within.remove)(moved)
        present ^= {member}
        filled = {x: sum(y.cost for y in present if y.teacher == x.teacher and y.id >= x.id) for x in present}
        assert within == {x for x in present if filled[x] <= HALF_A_ROUND}
