"""What the record keeps, and for how long."""

import shutil
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from spamd.errors import TryLater
from spamd.record import database
from spamd.record.notes import UserChange
from spamd.record.recorder import Recorder
from tests.record.rig import Rig
from tests.sample_mail import ham, spam
from tests.store.test_crashes import run_sql

LINKED = b"From: <a@shop.example>\nContent-Type: text/html\n\n<a href='https://b.example/secret'>x</a> www.c.example"


@pytest.mark.parametrize(
    "raw", [ham(1), spam(1), LINKED, b"", b"Subject: \xff\0\n\n", ham(2) + b"word\n" * 500_000], ids=range(6)
)
def test_a_recorded_message_gives_the_very_same_lesson(tmp_path, raw):
    rig = Rig(tmp_path)
    rig.scan(raw, "\udcff@example.org")
    [entry] = rig.entries()
    assert rig.judge.recall(entry).sample() == rig.judge.read(raw).sample()


def test_no_word_of_the_body_and_no_path_of_a_link_is_kept(tmp_path):
    rig = Rig(tmp_path)
    rig.scan(b"Subject: Plans\n\nThe marmalade is in the cupboard. https://b.example/secret\n")
    rig.write()
    assert [word in rig.on_disk() for word in (b"Plans", b"marmalade", b"secret")] == [True, False, False]


def test_mail_is_found_by_either_form_of_an_international_domain(tmp_path):
    rig = Rig(tmp_path)
    for domain in "bücher", "xn--bcher-kva", "xn--ib9b", "xn--9":  # The last two are a surrogate and nonsense.
        rig.scan(ham(1), f"sales@{domain}.example")
    assert [len(rig.entries(f"sales@{domain}.")) for domain in ("Bücher", "xn--bcher-kva", "xn--ib9b")] == [2, 2, 1]


def test_verdicts_leave_the_disk_after_recent_days(tmp_path):
    rig = Rig(tmp_path, recent_days=3)
    rig.scan(ham(1), "treasurer@example.org")
    rig.write(days_later=2.9)
    assert b"treasurer" in rig.on_disk()
    rig.write(days_later=3.1)
    assert b"treasurer" not in rig.on_disk()


def test_a_jump_of_the_clock_deletes_nothing_until_it_has_lasted_a_week(tmp_path):
    rig = Rig(tmp_path)
    rig.scan(ham(1), "treasurer@example.org")
    for days in 0, 400, 0, *range(400, 407):
        rig.recorder.close()
        rig.recorder = Recorder(rig.settings)  # As when the host starts with the wrong date.
        rig.write(days_later=days)
        assert b"treasurer" in rig.on_disk()
    rig.write(days_later=407.1)
    assert b"treasurer" not in rig.on_disk()


@pytest.mark.parametrize("bound", ["the setting", "the disk"])
def test_the_oldest_make_room(tmp_path, monkeypatch, bound):
    rig = Rig(tmp_path, recent_max_bytes=1_000_000 if bound == "the setting" else 10**12)
    if bound == "the disk":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3_000_000))
    for n in range(2500):
        rig.scan(ham(n))
        if n % 50 == 0:
            rig.write()
    kept = [int(entry.subject.split()[-1]) for entry in rig.entries()]
    rig.recorder.close()
    assert kept == list(range(2499, 2499 - len(kept), -1))
    assert len(kept) > 400 and rig.path.stat().st_size < 1_250_000


def test_switching_it_off_deletes_what_was_kept(tmp_path):
    rig = Rig(tmp_path)
    rig.scan(ham(1))
    rig.write()
    rig.scan(ham(2))
    rig.recorder.configure(replace(rig.settings, recent_verdicts=False))
    rig.write()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("mishap", ["deleted", "overwritten"])
def test_a_lost_or_damaged_record_starts_afresh(tmp_path, mishap):
    rig = Rig(tmp_path)
    rig.scan(ham(1))
    rig.write()
    if mishap == "deleted":
        rig.path.unlink()
    else:
        rig.recorder.close()
        rig.path.write_bytes(b"rubbish" * 5000)
        rig.recorder = Recorder(rig.settings)
        rig.write()
    rig.scan(ham(2))
    assert [entry.subject[-2:] for entry in rig.entries()] == [" 2"]


@pytest.mark.parametrize("rubbish", ["x'c1'", "'text'", "substr(entry, 1, 99)"])
def test_a_damaged_verdict_costs_only_itself(tmp_path, rubbish):
    rig = Rig(tmp_path)
    for n in (1, 2):
        rig.scan(ham(n), "sales@example.org")
    run_sql(rig.path, f"UPDATE entries SET entry = {rubbish} WHERE id = {rig.entries()[0].id}")
    rig.scan(ham(2), interface="delivery", user="sales")
    assert [(entry.subject[-1], entry.interface) for entry in rig.entries()] == [("2", "delivery"), ("1", "milter")]


def test_each_mailboxs_verdict_joins_the_scan_of_its_message(tmp_path):
    rig = Rig(tmp_path)
    rig.scan(ham(1), "team@example.org")
    rig.write()
    rig.scan(ham(1), interface="socket", user="sales")  # Somebody's `spamd check`.
    delivered = b"Received: by mx\nX-Bogosity: Spam\n" + ham(1)
    rig.scan(delivered, interface="delivery", user="sales", label="spam")
    rig.scan(delivered, interface="delivery", user="office")
    rig.scan(ham(2), interface="delivery", user="office")
    alone, _, joined = rig.entries()
    assert {user: own.label for user, own in joined.mailboxes.items()} == {"sales": "spam", "office": "ham"}
    assert (joined.recipients, joined.others) == (["team@example.org"], {"Bogofilter": True})
    assert list(alone.mailboxes) == ["office"]
    assert rig.entries("office", "team@") == [joined]


@pytest.mark.parametrize("was_scanned", [True, False])
def test_mailboxes_that_come_together_cost_one_writing_of_their_message(tmp_path, monkeypatch, was_scanned):
    rig, saved, save = Rig(tmp_path), [], database.save
    if was_scanned:
        rig.scan(ham(1), "team@example.org")
        rig.write()
    monkeypatch.setattr(database, "save", lambda db, entries: (saved.extend(entries), save(db, entries)))
    for n in range(100):
        rig.scan(ham(1), interface="delivery", user=f"user{n}")
    assert [len(entry.mailboxes) for entry in rig.entries()] == [100]
    assert len(saved) == 1


def test_a_message_that_is_sent_again_has_its_own_delivery_and_a_retried_delivery_has_not(tmp_path):
    rig = Rig(tmp_path)
    for label in ("ham", "spam"):
        rig.scan(ham(1), "sales@example.org")
        rig.write()
        for _ in range(2):
            rig.scan(ham(1), interface="delivery", user="sales", label=label)
    assert [entry.mailboxes["sales"].label for entry in rig.entries()] == ["spam", "ham"]


def test_a_user_is_renamed_and_erased_and_others_keep_their_mail(tmp_path):
    rig = Rig(tmp_path, users={"domains": ["example.org"]})
    rig.scan(ham(1), "Treasurer+tax@example.org")
    rig.scan(ham(2), "treasurer@example.org", "sales@example.org")
    rig.scan(ham(3), "treasurer@other.example")
    rig.scan(ham(4), "money@example.org")
    rig.scan(ham(4), interface="delivery", user="treasurer")
    rig.scan(ham(5), interface="http", user="cashier")
    rig.scan(ham(6), "bank@other.example", sender="Treasurer@example.org")
    rig.write()
    assert rig.run(rig.recent.change_user(UserChange(time.time_ns(), "cashier", "treasurer"))) == 1
    assert b"cashier" not in rig.on_disk()
    assert rig.run(rig.recent.change_user(UserChange(time.time_ns(), "treasurer", ""))) == 5
    assert [entry.recipients for entry in rig.entries()] == [["treasurer@other.example"], ["sales@example.org"]]
    assert b"treasurer" not in rig.on_disk().lower().replace(b"treasurer@other.example", b"")


def test_only_the_recorder_writes_and_an_erasure_that_it_fails_is_not_acknowledged(tmp_path):
    rig = Rig(tmp_path)
    for n in range(600):
        rig.scan(ham(n), "treasurer@example.org")
    with pytest.raises(TryLater, match="readonly"):
        rig.run(rig.recent.ask(lambda db: database.delete(db, 0, 1 << 62)))
    change = UserChange(time.time_ns(), "treasurer@example.org", "")
    run_sql(rig.path, "CREATE TRIGGER full BEFORE DELETE ON entries BEGIN SELECT RAISE(ABORT, 'disk full'); END")
    with pytest.raises(TryLater, match="could not be changed"):
        rig.run(rig.recent.change_user(change))
    run_sql(rig.path, "DROP TRIGGER full")
    assert [rig.run(rig.recent.change_user(change)) for _ in range(2)] == [600, 0]
    assert b"treasurer" not in rig.on_disk()


def test_erasing_a_user_covers_mail_sent_from_their_other_addresses(tmp_path):
    rig = Rig(tmp_path, users={"aliases": {"info@example.org": "sales@example.org"}})
    for n, sender in enumerate(["sales+shop@example.org", "Info@example.org", "info@other.example"]):
        rig.scan(ham(n), "bank@other.example", sender=sender)
    rig.write()
    assert rig.run(rig.recent.change_user(UserChange(time.time_ns(), "sales@example.org", ""))) == 2
    assert [entry.envelope_sender for entry in rig.entries()] == ["info@other.example"]
