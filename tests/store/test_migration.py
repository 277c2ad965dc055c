"""Format 1 stores become today's, whole and unaided."""

import shutil
import sqlite3
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import psycopg
import pytest

from spamd.errors import StoreDamaged
from spamd.learning.repair import repair
from spamd.settings.schema import Settings
from spamd.store import backup
from spamd.store.migration import FORMAT1_COLUMNS, migrate
from spamd.store.postgres import PostgresJournal
from spamd.store.sqlite import SqliteJournal
from spamd.store.state_dir import open_journal
from tests.learning.node import Node
from tests.sample_mail import spam
from tests.store.test_crashes import finishes, outcomes, run_sql
from tests.store.test_format import FORMAT1


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    shutil.copy(FORMAT1 / "journal.db", tmp_path / "state")
    return tmp_path / "state"


def rows(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


def format1_database(postgres, journal):
    url = postgres.new_database()
    with psycopg.connect(url) as link:
        for name, definition in rows(journal, "SELECT name, sql FROM sqlite_master WHERE type = 'table'"):
            link.execute(definition.replace("INTEGER PRIMARY KEY", "BIGINT PRIMARY KEY"))
            for row in rows(journal, f"SELECT * FROM {name}"):
                link.execute(f"INSERT INTO {name} VALUES ({', '.join(['%s'] * len(row))})", row)
    return url


def test_lessons_keep_their_ids_times_and_teachers(state):
    old = rows(state / "journal.db", "SELECT id, teacher FROM spamd_lessons ORDER BY id DESC")
    node = Node(state)
    assert [(x.id, x.time, x.user, x.kind) for x in node.history().entries] == [
        (i, i / 1e6, user, "report" if user else "administrator") for i, user in old
    ]
    digest = node.digest
    node.learn(spam(1), "spam")
    assert node.undo(last=1).entries[0].id > old[0][0]
    assert node.digest == digest
    assert node.undo(user="sales").total == sum(user == "sales" for _, user in old) > 0


def test_a_killed_migration_loses_nothing(state):
    digests = outcomes(SimpleNamespace(state=state), lambda victim: Settings(state_dir=str(victim)), open_journal)
    assert set(digests) == {Node(state, slot_bits=12).digest}


def test_a_killed_migration_of_a_database_loses_nothing(state, postgres, tmp_path):
    url = format1_database(postgres, state / "journal.db")

    def migrating(journal):
        with journal.writing():
            migrate(journal)

    def contents():
        with closing(PostgresJournal(url)) as journal:
            return b"".join(backup.dump(journal))

    is_old = []
    for fatal_step in count():
        finished = finishes(lambda: PostgresJournal(url), migrating, fatal_step, {"query", "execute_many"})
        is_old.append(contents() == (FORMAT1 / "backup").read_bytes())
        if finished:
            break
    assert is_old.count(True) > 20 and is_old == sorted(is_old, reverse=True) and not is_old[-1]
    assert Node(tmp_path / "new", url).digest == Node(state).digest


def test_a_cluster_migrates_its_database_and_each_copy(state, postgres, tmp_path):
    url = format1_database(postgres, state / "journal.db")
    shutil.copy(state / "journal.db", state / "cluster.db")
    old, new = Node(state, url), Node(tmp_path / "new", url)
    assert old.writer.revision == 0, "its copy was fetched again"
    assert old.digest == new.digest == Node(state).digest
    assert new.undo(user="sales").total > 0
    old.learner.tick()
    assert old.digest == new.digest


def test_what_the_first_release_asks_of_a_journal_tells_it_to_upgrade(state):
    Node(state).stop()
    assert len(rows(state / "journal.db", f"SELECT {FORMAT1_COLUMNS} FROM spamd_lessons")) == 83
    assert [row[0] for row in rows(state / "journal.db", "SELECT format, hash_key, stamp FROM spamd_meta")] == [2]


def test_a_backup_taken_before_the_first_start_is_in_the_old_format(state):
    with closing(SqliteJournal(state / "journal.db")) as journal:
        assert b"".join(backup.dump(journal)) == (FORMAT1 / "backup").read_bytes()


@pytest.mark.parametrize(
    "change", ["UPDATE spamd_tokens SET tokens = x'00'", "UPDATE spamd_lessons SET teacher = x'ff'"]
)
def test_a_damaged_journal_is_not_migrated_but_can_be_repaired(state, change):
    [(first,)] = rows(state / "journal.db", "SELECT min(id) FROM spamd_lessons")
    run_sql(state / "journal.db", f"{change} WHERE id = {first}")
    with pytest.raises(StoreDamaged, match="spamd repair"):
        Node(state)
    assert rows(state / "journal.db", "SELECT format FROM spamd_meta") == [(1,)]
    assert [lesson.id for lesson in repair(Settings(state_dir=str(state))).lost] == [first]
    assert Node(state).history().total == 82
