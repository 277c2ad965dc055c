"""What administrators really do to a database, with nodes running."""

import subprocess

import pytest

from spamd.errors import TryLater
from spamd.learning import requests
from spamd.learning.restore import restore
from spamd.store.listing import Listing
from tests.learning.node import Node
from tests.peers.pgbouncer import pgbouncer
from tests.sample_mail import ham, spam


@pytest.fixture
def taught(postgres, tmp_path):
    node = Node(tmp_path / "taught", postgres.new_database())
    node.train(10)
    node.database = node.settings.store.rpartition("/")[2]
    return node


def recreate(postgres, node):
    postgres.run(f"DROP DATABASE {node.database} WITH (FORCE)")
    postgres.run(f"CREATE DATABASE {node.database}")
    for _ in range(2):  # The first finds its connection gone.
        with pytest.raises(TryLater) as refusal:
            node.learn(ham(1), "ham")
    assert "has lost its lessons" in str(refusal.value)


@pytest.mark.parametrize("new_node", [False, True])
def test_nodes_carry_on_after_dropdb_and_pg_restore(taught, postgres, tmp_path, new_node):
    url, dump = taught.settings.store, tmp_path / "dump"
    subprocess.run([postgres.programs / "pg_dump", "-Fc", "-f", dump, url], check=True)
    recreate(postgres, taught)
    other = Node(tmp_path / "new", url) if new_node else taught  # A new one makes tables, with a header of its own.
    restored = subprocess.run([postgres.programs / "pg_restore", "-d", url, dump], capture_output=True)
    assert restored.returncode == new_node
    assert taught.learn(ham(1), "ham") == "learned"
    other.learner.tick()
    assert (other.digest, other.history().total) == (taught.digest, 21)


def test_restore_cures_a_database_with_two_headers(taught, postgres, tmp_path):
    saved = taught.back_up(tmp_path / "backup")
    postgres.run("INSERT INTO spamd_meta VALUES (2, 'another', 1)", taught.database)
    with pytest.raises(TryLater, match="two stores"):
        taught.learn(ham(1), "ham")
    restore(taught.settings, saved, replace=True)
    assert taught.learn(ham(1), "ham") == "learned"


def test_the_last_copy_is_set_aside_when_a_new_node_teaches_an_emptied_database(taught, postgres, tmp_path):
    digest = taught.digest
    recreate(postgres, taught)
    Node(tmp_path / "new", taught.settings.store).learn(spam(1), "spam")
    taught.learner.tick()
    assert taught.history().total == 1
    [aside] = taught.state.glob("replaced-*.backup")
    restore(taught.settings, aside, replace=True)
    taught.learner.tick()
    assert taught.digest == digest


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_the_databases_encoding_does_not_matter(postgres, tmp_path, encoding):
    postgres.run(f'CREATE DATABASE "{encoding}" ENCODING {encoding} TEMPLATE template0')
    first = Node(tmp_path / "first", postgres.url(encoding))
    first.learn("Subject: 請求書\nMessage-ID: <\0@é>\n\nText\n".encode(), "ham", "営業")
    first.ask(requests.AddListings([Listing(0, "deny", "営業", "例え.example", 0)]))
    second = Node(tmp_path / "second", first.settings.store)
    assert [(x.user, x.subject) for x in second.history().entries] == [("営業", "請求書")]
    assert second.memory.listings.holds("deny", "営業", "例え.example")


def test_nodes_work_through_pgbouncer_in_transaction_mode(postgres, tmp_path):
    with pgbouncer(postgres, postgres.new_database()) as url:
        nodes = [Node(tmp_path / name, url) for name in "abc"]
        assert [nodes[n % 3].learn(spam(n), "spam") for n in range(30)] == ["learned"] * 30
        assert nodes[0].undo(last=5).total == 5
        nodes[1].learner.tick()
        assert nodes[0].digest == nodes[1].digest
