import signal

import pytest

from spamd.errors import TryLater
from spamd.learning.restore import restore
from spamd.store.postgres import PostgresJournal
from tests.cluster_chaos import run_chaos
from tests.daemon_process import free_port, wait_until
from tests.learning.node import Node
from tests.peers.postgres import PASSWORD
from tests.peers.spamc_client import ask
from tests.sample_mail import ham, spam, train


@pytest.fixture
def pair(postgres, tmp_path):
    url = postgres.new_database()
    return Node(tmp_path / "first", url, cap=50), Node(tmp_path / "second", url, cap=50)


def test_every_kind_of_change_reaches_the_other_node(pair):
    first, second = pair
    for change in (
        first.train,
        lambda: first.learn(ham(1000), "spam"),
        lambda: first.learn(ham(1), "spam", "sales"),
        lambda: first.forget(spam(1001)),
        lambda: first.undo(last=2),
    ):
        digest = second.digest
        change()
        second.learner.tick()
        assert digest != second.digest == first.digest


def test_a_message_taught_to_two_nodes_counts_once(pair):
    assert [node.learn(spam(1), "spam") for node in pair] == ["learned", "duplicate"]


def test_a_node_away_for_longer_than_the_cap_catches_up(pair):
    first, second = pair
    second.train(10)
    second.stop()
    first.train(200)
    second.start()
    assert second.digest == first.digest


def test_nodes_follow_a_database_that_went_back_in_time(pair, postgres):
    first, second = pair
    name = first.settings.store.rpartition("/")[2]
    first.train(10)
    old = first.digest
    for table in ("meta", "lessons", "tokens"):
        postgres.run(f"CREATE TABLE old_{table} AS TABLE spamd_{table}", name)
    first.undo(last=4)
    second.learn_all(map(spam, range(4)), "spam")
    for table in ("meta", "lessons", "tokens"):
        postgres.run(f"TRUNCATE spamd_{table}; INSERT INTO spamd_{table} TABLE old_{table}", name)
    second.learner.tick()
    assert second.digest == old
    first.learn(ham(1), "ham")
    second.learner.tick()
    assert (second.digest, second.status.lessons) == (first.digest, {"ham": 11, "spam": 10})


def test_a_running_node_follows_a_restore_from_another_store(pair, tmp_path):
    first, second = pair
    second.train(5)
    other = Node(tmp_path / "other")
    other.train()
    first.stop()
    restore(first.settings, other.back_up(tmp_path / "backup"), replace=True)
    second.learner.tick()
    assert (second.digest, second.verdict(spam(1))) == (other.digest, other.verdict(spam(1)))


@pytest.mark.parametrize("verb", ["DROP TABLE spamd_meta,", "TRUNCATE"])
def test_nodes_keep_their_lessons_when_the_database_is_emptied(pair, postgres, tmp_path, verb):
    first, second = pair
    first.train()
    second.learner.tick()
    digest = first.digest
    postgres.run(f"{verb} spamd_lessons, spamd_tokens", first.settings.store.rpartition("/")[2])
    second.restart()
    with pytest.raises(TryLater, match="has lost its lessons"):
        second.learn(ham(1), "ham")
    assert (second.digest, second.memory.is_current[0]) == (digest, 1)
    saved = second.back_up(tmp_path / "backup")
    second.stop()
    restore(second.settings, saved, replace=False)
    assert Node(tmp_path / "third", first.settings.store).digest == digest
    assert first.learn(ham(1), "ham") == "learned"


def test_a_multi_host_url_skips_a_dead_host(pair, tmp_path):
    pair[0].train(5)
    url = pair[0].settings.store.replace("@", f"@127.0.0.1:{free_port()},")
    assert Node(tmp_path / "third", url).digest == pair[0].digest


def test_a_frozen_database_is_a_temporary_failure(postgres):
    journal = PostgresJournal(postgres.new_database(), patience_seconds=2)
    with pytest.raises(TryLater, match="unavailable"), journal.reading():
        postgres.send(signal.SIGSTOP)
        try:
            journal.head()
        finally:
            postgres.send(signal.SIGCONT)


def test_nodes_scan_through_an_outage_and_recover_unaided(postgres, start_daemon):
    url = postgres.new_database()
    old = start_daemon(store=url)
    train(old)
    verdict = old.call("/v1/check", spam(1))
    postgres.stop()
    try:
        old.kill()
        old.start()
        new = start_daemon(store=url)
        assert old.call("/v1/check", spam(1)) == verdict
        assert old.request("POST", "/v1/learn/spam", spam(1))[0] == 503
        assert ask(old.socket, "TELL", spam(1), "Message-class: spam", "Set: local").startswith(b"SPAMD/1.0 75 ")
        assert [node.request("GET", "/healthz")[0] for node in (old, new)] == [200, 503]
        wait_until(lambda: old.metric("spamd_journal_lag_seconds") > 1)
    finally:
        postgres.start()
    wait_until(lambda: new.request("GET", "/healthz")[0] == 200)
    assert new.call("/v1/check", spam(1)) == verdict
    assert old.call("/v1/learn/spam", spam(1))["outcome"] == "learned"
    wait_until(lambda: new.call("/v1/status")["digest"] == old.call("/v1/status")["digest"])
    shown = old.log.read_bytes() + b"".join(old.cli(command).stdout for command in ("status", "config"))
    assert b"PostgreSQL is unavailable" in shown
    assert PASSWORD.encode() not in shown


def test_three_nodes_agree_on_every_acknowledged_lesson_after_random_kills(postgres, start_daemon):
    url = postgres.new_database()
    nodes = [start_daemon(store=url) for _ in range(3)]
    acknowledged, stored = run_chaos(nodes, postgres, kills=6, seed=1)
    assert len(acknowledged) >= 60
    assert acknowledged <= set(stored)
    assert len(stored) == len(set(stored))
