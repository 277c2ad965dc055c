import fnmatch
import random
import time

import pytest

from spamd.errors import TryLater
from spamd.learning import list_writer, requests
from spamd.learning.listing_index import ListingIndex
from spamd.learning.restore import restore
from spamd.store.listing import Listing
from tests.learning.node import Node

DAY = 86400


def entry(value, owner="", list_name="deny"):
    return Listing(0, list_name, owner, value, 0)


def correspondent(value, days, owner="sales"):
    return Listing(0, "correspondents", owner, value, int(time.time()) + days * DAY)


def add(node, *listings):
    return node.ask(requests.AddListings(list(listings)))


def is_held(node, listing):
    return node.memory.listings.holds(listing.list_name, listing.owner, listing.value)


def test_an_entry_holds_at_once_and_only_for_its_list_and_owner(node):
    assert not node.memory.listings.is_used("deny")
    assert add(node, entry("offers.example", "sales"), entry("offers.example", "sales")) == ["added", "present"]
    asked = [entry("offers.example", "sales"), entry("offers.example"), entry("offers.example", "sales", "allow")]
    assert [is_held(node, listing) for listing in asked] == [True, False, False]
    assert node.ask(requests.RemoveListings(asked)) == ["removed", "absent", "absent"]
    assert not is_held(node, asked[0])
    assert not node.memory.listings.is_used("deny")


def test_listings_survive_a_crash_and_a_backup(node, tmp_path):
    listings = [entry("bücher.example"), entry("*@*.offers.example", "sales"), correspondent("c0ffee", 9)]
    add(node, *listings)
    node.restart(cleanly=False)
    copy = Node(tmp_path / "copy")
    copy.stop()
    restore(copy.settings, node.back_up(tmp_path / "backup"), replace=False)
    copy.start()
    for each in (node, copy):
        assert [x.value for x in each.ask(requests.GetEntries(None))] == ["bücher.example", "*@*.offers.example"]
        assert each.memory.listings.matching("deny", "sales", "a@b.offers.example") == ["*@*.offers.example"]
        assert is_held(each, listings[2])


def test_a_failed_commit_shows_nothing_to_scans(node):
    node.writer.journal.query("PRAGMA max_page_count = 1")
    listings = [entry(f"{n}.example") for n in range(500)]
    with pytest.raises(TryLater, match="full"):
        add(node, *listings)
    assert (is_held(node, listings[0]), node.writer.lists.sizes()) == (False, {})


def test_a_correspondent_expires_unless_renewed(node):
    gone, renewed = correspondent("gone", -2), correspondent("renewed", -2)
    add(node, gone, renewed)
    assert add(node, *(correspondent("renewed", days) for days in (1, 300, 301))) == ["added", "added", "present"]
    assert (is_held(node, gone), is_held(node, renewed)) == (False, True)
    node.restart()
    assert [listing.value for listing in node.writer.lists.of_owner("sales")] == ["renewed"]


def test_a_jump_of_the_clock_costs_no_correspondent(node, monkeypatch):
    add(node, friend := correspondent("friend", 365))
    node.restart()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: friend.expires + 35 * DAY)
        node.restart()
    node.restart()
    assert is_held(node, friend)


def test_a_flood_of_recipients_displaces_only_the_senders_own(node, monkeypatch):
    monkeypatch.setattr(list_writer, "MOST_EXPIRING", 100)
    add(node, quiet := correspondent("friend", 1, "support"))
    add(node, *(flood := [correspondent(str(n), 2 + n) for n in range(300)]))
    assert [is_held(node, listing) for listing in (quiet, flood[0], flood[-1])] == [True, False, True]
    assert node.writer.lists.sizes().total() <= 100


def test_full_lists_refuse_more(node, monkeypatch):
    monkeypatch.setattr(list_writer, "MOST_ENTRIES", 2)
    assert add(node, *map(entry, "abca")) == ["added", "added", "full", "present"]


def test_wildcards_match_as_a_plain_search_of_every_entry_does():
    dice, index, held = random.Random(1), ListingIndex(), set()
    for step in range(1500):
        pattern = "".join(dice.choices("aaaab@.*?", k=dice.randint(1, 9))) + dice.choice("*?")
        (index.remove if pattern in held else index.add)(entry(pattern))
        held ^= {pattern}
        if step % 500 == 0:
            index.fill(map(entry, held))
    for _ in range(100):
        address = "".join(dice.choices("aaaab@.", k=dice.randint(0, 12)))
        assert index.matching("deny", "", address) == sorted(x for x in held if fnmatch.fnmatchcase(address, x))


def test_brackets_are_not_wildcards():
    index = ListingIndex()
    index.add(entry("*@[192.0.2.1]"))
    assert [index.matching("deny", "", address) for address in ("a@[192.0.2.1]", "a@1")] == [["*@[192.0.2.1]"], []]


def test_every_change_to_a_list_reaches_the_other_node(postgres, tmp_path):
    url = postgres.new_database()
    first, second = Node(tmp_path / "first", url), Node(tmp_path / "second", url)
    add(first, entry("a.example"), correspondent("friend", -1))
    assert add(second, entry("a.example"), entry("b.example")) == ["present", "added"]
    add(first, friend := correspondent("friend", 30))
    first.ask(requests.RemoveListings([entry("a.example")]))
    second.learner.tick()
    assert [is_held(second, x) for x in (entry("a.example"), entry("b.example"), friend)] == [False, True, True]
    assert second.writer.journal.head().listings == first.writer.journal.head().listings
