"""Damage is noticed, and `repair` keeps the rest."""

import os
import random
import shutil
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from spamd.cli.commands import restore as restore_commands
from spamd.errors import StoreDamaged, TryLater
from spamd.learning import requests
from spamd.learning.repair import repair
from spamd.settings.schema import Settings
from spamd.store.listing import Listing
from spamd.store.sqlite import SqliteJournal
from tests.learning.node import Node
from tests.sample_mail import ham, spam
from tests.store.test_crashes import finishes, run_sql

ENTRY = Listing(0, "deny", "", "offers.example", 0)


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path / "state")


@pytest.fixture
def stopped(tmp_path):
    node = Node(tmp_path / "state", slot_bits=12)
    node.train(50)
    node.ask(requests.AddListings([ENTRY]))
    node.before, node.entries, node.key = node.digest, node.history().entries, node.memory.key[:]
    node.file = node.state / "journal.db"
    node.stop()
    return node


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 4
    path.write_bytes(data)


def test_an_intact_store_is_left_alone(stopped):
    whole = stopped.file.read_bytes()
    outcome = repair(stopped.settings)
    assert (outcome.damage, outcome.lessons, stopped.file.read_bytes()) == (None, 100, whole)


@pytest.mark.parametrize("find", [bytes.index, bytes.rindex])
def test_a_flipped_bit_in_the_hash_key_is_noticed_and_mended(stopped, find):
    flip(stopped.file, find(stopped.file.read_bytes(), stopped.key))
    (stopped.state / "journal.counts").unlink()
    with pytest.raises(StoreDamaged, match="hash key"):
        stopped.start()
    assert repair(stopped.settings).lost == []
    stopped.start()
    assert stopped.digest == stopped.before


def test_a_lost_header_is_made_anew_from_the_snapshots_key(stopped):
    run_sql(stopped.file, "DELETE FROM spamd_meta")
    assert repair(stopped.settings).lessons == 100
    stopped.start()
    assert stopped.digest == stopped.before


def test_it_names_what_it_lost_and_keeps_the_damaged_file(stopped):
    first, second = stopped.entries[-1], stopped.entries[-2]
    run_sql(stopped.file, f"UPDATE spamd_tokens SET tokens = x'00' WHERE id = {first.id}")
    run_sql(stopped.file, f"UPDATE spamd_lessons SET label = 1 - label WHERE id = {second.id}")
    outcome = repair(stopped.settings)
    assert [(lesson.id, lesson.subject) for lesson in outcome.lost] == [(first.id, first.subject), (second.id, None)]
    assert os.path.getsize(outcome.set_aside) > 0
    stopped.start()
    assert [entry.id for entry in stopped.history().entries] == [entry.id for entry in stopped.entries[:-2]]
    assert stopped.memory.listings.holds("deny", "", ENTRY.value)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE spamd_tokens SET tokens = x'00'",
        "DELETE FROM spamd_tokens",
        "UPDATE spamd_lessons SET label = 7",
        "UPDATE spamd_lessons SET subject = x'ff', sender = 7, checksum = 0",
    ],
)
def test_a_damaged_lesson_can_be_undone_which_mends_the_store(node, damage):
    node.train(10)
    digest = node.digest
    node.learn(spam(1), "ham", "sales")
    node.learn(ham(1), "spam")
    run_sql(node.state / "journal.db", f"{damage} WHERE id = {node.history().entries[0].id}")
    assert node.undo(last=2).total == 2
    assert (node.digest, node.writer.journal.verify()) == (digest, 20)
    assert node.learn(ham(1), "spam") == "learned"
    assert np.array_equal(node.memory.counts, node.journal_sum())


def test_an_undo_that_would_leave_a_damaged_lesson_behind_names_the_cure_and_keeps_the_model(node):
    node.train(10)
    digest, entries = node.digest, node.history().entries
    victims = entries[3].id, entries[-1].id
    run_sql(node.state / "journal.db", f"UPDATE spamd_tokens SET tokens = x'00' WHERE id IN {victims}")
    with pytest.raises(TryLater, match="spamd repair"):
        node.undo(last=8)
    assert (node.digest, node.history().total) == (digest, 20)


def test_random_damage_is_harmless_or_noticed_and_costs_only_what_it_touched(stopped):
    whole, counts, dice = stopped.file.read_bytes(), (stopped.state / "journal.counts").read_bytes(), random.Random(1)
    ids, kept = {entry.id for entry in stopped.entries}, []
    for trial in range(24):
        at = dice.randrange(4096, len(whole)) if trial % 3 == 0 else dice.randrange(1, len(whole) // 4096) * 4096
        damage = [bytes([whole[at] ^ 1]), bytes(4096), dice.randbytes(4096)][trial % 3]
        stopped.file.write_bytes(whole[:at] + damage + whole[at + len(damage) :])
        (stopped.state / "journal.counts").write_bytes(counts)
        outcome = repair(stopped.settings)
        stopped.start()
        left = {entry.id for entry in stopped.history().entries}
        assert np.array_equal(stopped.memory.counts, stopped.journal_sum())
        assert left <= ids
        assert ids - left <= {lesson.id for lesson in outcome.lost} or not outcome.is_all_accounted_for
        assert outcome.damage or stopped.digest == stopped.before
        kept.append(len(left))
        stopped.stop()
    assert sorted(kept)[2] >= 70  # A page holds about 25 lessons.


@pytest.mark.parametrize("cleanly", [True, False])
@pytest.mark.parametrize(("start", "end"), [(0, 16), (0, 100), (16, 18), (100, 120), (0, 4096), (0, 8192)])
@pytest.mark.parametrize("filling", [bytes, random.Random(1).randbytes], ids=["zeros", "noise"])
def test_damage_at_the_start_of_the_file_costs_no_lesson(stopped, tmp_path, start, end, filling, cleanly):
    stopped.start()
    stopped.learn(ham(1), "ham")
    digest = stopped.digest
    if cleanly:
        stopped.stop()
    state = shutil.copytree(stopped.state, tmp_path / "damaged")  # Otherwise the last lesson is still in the log.
    with (state / "journal.db").open("r+b") as file:
        file.seek(start)
        file.write(filling(end - start))
    outcome = repair(Settings(state_dir=str(state)))
    assert (outcome.lessons, outcome.lost, list(state.glob(".*"))) == (101, [], [])
    assert Node(state, slot_bits=12).digest == digest


@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_store_from_format_1_outlives_its_first_page(tmp_path, is_migrated):
    file = Path(shutil.copy(Path(__file__).with_name("format1") / "journal.db", tmp_path))
    settings = Settings(state_dir=str(tmp_path))
    if is_migrated:
        Node(tmp_path).stop()
    lessons, whole = repair(settings).lessons, file.read_bytes()
    file.write_bytes(bytes(4096) + whole[4096:])
    assert repair(settings).lessons == lessons > 0


def test_any_one_page_costs_only_its_own_rows_and_brings_back_nothing_that_was_undone(stopped):
    stopped.start()
    long = b" ".join(b"word%d" % n for n in range(500))  # Its tokens overflow a page.
    stopped.learn_all([ham(n) + long for n in range(3)], "ham")
    stopped.undo(ids=[entry.id for entry in stopped.entries[:60]])
    ids = {entry.id for entry in stopped.history().entries}
    stopped.stop()
    whole, counts = stopped.file.read_bytes(), (stopped.state / "journal.counts").read_bytes()
    for at in range(0, len(whole), 4096):
        stopped.file.write_bytes(whole[:at] + bytes(4096) + whole[at + 4096 :])
        (stopped.state / "journal.counts").write_bytes(counts)
        repair(stopped.settings)
        with closing(SqliteJournal(stopped.file)) as journal:
            left = set(journal.ids())
        rows_on_page = int.from_bytes(whole[at + 3 : at + 5]) if whole[at] == 13 else any(whole[at : at + 4096])
        assert (left <= ids, len(ids - left) <= rows_on_page) == (True, True)


def test_a_repair_that_fails_names_the_newest_backup(stopped, tmp_path, monkeypatch):
    monkeypatch.setattr(restore_commands, "_BACKUPS", tmp_path)
    for day in 1, 3, 2:
        (backup := tmp_path / f"2027-01-0{day}.backup").touch()
        os.utime(backup, (day, day))
    stopped.file.write_bytes(b"rubbish" * 1000)
    (config := tmp_path / "spamd.yaml").write_text(f"state_dir: {stopped.state}")
    with pytest.raises(StoreDamaged, match=f"The newest backup is {tmp_path}/2027-01-03.backup"):
        restore_commands.repair_command(["--config", str(config)], standalone_mode=False)


def test_a_file_that_is_cut_short_keeps_its_start(stopped):
    os.truncate(stopped.file, stopped.file.stat().st_size * 3 // 4)
    assert 50 < repair(stopped.settings).lessons < 100


def test_a_file_with_nothing_to_keep_is_left_for_restore(stopped):
    stopped.file.write_bytes(b"rubbish" * 1000)
    with pytest.raises(StoreDamaged, match="spamd restore"):
        repair(stopped.settings)
    assert stopped.file.read_bytes() == b"rubbish" * 1000


def test_a_database_is_mended_from_a_nodes_copy_and_a_copy_from_the_database(postgres, tmp_path):
    url = postgres.new_database()
    first, second = Node(tmp_path / "first", url), Node(tmp_path / "second", url)
    first.train(10)
    digest, ids = first.digest, [entry.id for entry in first.history().entries]
    first.stop()
    changes = f"UPDATE spamd_tokens SET tokens = '' WHERE id = {ids[0]}; DELETE FROM spamd_lessons WHERE id = {ids[1]}"
    for damage in (
        lambda: postgres.run(changes, url.rpartition("/")[2]),
        lambda: (first.state / "cluster.db").write_bytes(b"rubbish" * 1000),
    ):
        damage()
        outcome = repair(first.settings)
        assert (bool(outcome.damage), outcome.lessons, outcome.lost, outcome.is_all_accounted_for) == (
            True,
            20,
            [],
            True,
        )
    first.start()
    assert first.digest == Node(tmp_path / "third", url).digest == digest
    assert second.learn(ham(1), "ham") == "learned"


def test_a_killed_repair_can_be_run_again(tmp_path):
    node = Node(tmp_path / "damaged", slot_bits=12)
    node.train(5)
    node.stop()
    run_sql(node.state / "journal.db", "DELETE FROM spamd_meta")  # Only the snapshot has the key now.
    settings = Settings(state_dir=str(tmp_path / "victim"))
    for fatal_step in count(0, 7):
        shutil.rmtree(settings.state_dir, ignore_errors=True)
        shutil.copytree(node.state, settings.state_dir)
        finished = finishes(lambda: settings, repair, fatal_step)
        assert repair(settings).lessons == 10
        if finished:
            break
