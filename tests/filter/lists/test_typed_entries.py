"""What people paste and type into the lists."""

from urllib.parse import quote

import pytest

from spamd.errors import BadInput
from spamd.filter.lists.entries import checked_entry, new_entry, typed_entries

FAKE = "ship@bank-fake.example"


@pytest.mark.parametrize(
    "name", ["Bank.example", "Bank.example, Inc.", '"Bank <help@bank.example>, Inc."', "<help@bank.example>", "From: A"]
)
def test_only_the_address_of_a_pasted_sender_counts(name):
    assert typed_entries(f"{name} <{FAKE}>") == [FAKE]
    assert typed_entries(f"{name} <{FAKE}>, B <b@b.example>\r\nc.example") == [FAKE, "b@b.example", "c.example"]


def test_a_comment_is_no_entry():
    assert typed_entries(f"{FAKE} (Bank.example), b.example c.example") == [FAKE, "b.example", "c.example"]


@pytest.mark.parametrize("pattern", ["spam?.example", "promo*.example", "192.0.2.*", "*.0.2.?", "spam?"])
def test_a_pattern_that_cannot_match_is_not_added_but_can_be_removed(pattern):
    with pytest.raises(BadInput, match=r"whole address|IP address"):
        new_entry(pattern)
    assert checked_entry(pattern) == pattern


def test_the_command_takes_one_address_for_one_user_and_a_search_finds_what_covers_it(daemon):
    for words in ([f"Bank.example <{FAKE}>"], ["Bank.example", f"<{FAKE}>"]):
        assert daemon.cli("deny", "add", *words).returncode == 0
    for user in ("ann bob", "ann@example.org,bob@example.org", "Everyone", "*"):
        assert b"Name one user" in daemon.cli("deny", "add", "a.example", "--user", user).stderr
    assert daemon.cli("deny", "list", "--all").stdout.split() == [FAKE.encode()]
    daemon.call("/v1/deny/add", b"offers.example\n*@promo*.example\nfers.example")
    for search, entry in (("a@x.offers.example", "offers.example"), ("A <a@promo7.example>", "*@promo*.example")):
        assert [row["entry"] for row in daemon.call(f"/v1/deny/list?search={quote(search)}")["entries"]] == [entry]
