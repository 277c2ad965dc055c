import json
from itertools import product
from urllib.parse import quote

import pytest

from tests.daemon_process import Daemon

VOUCHED = "Authentication-Results: mx.example.org; dkim=pass header.d={}\n"
FORMS = "bücher.example", "xn--bcher-kva.example"
LOCAL_CF = b"""\xef\xbb\xbf# Lists\r
required_score 4\r
Blacklist_From  a@one.example, *@two.example\t*.three.example  # bulk\r
\r
blocklist_from promo-??@* gone@four.example *\r
unblacklist_from gone@four.example\r
whitelist_auth *@partner.example\r
whitelist_from_rcvd a@b.example b.example\r
endif\r
five.example\r
whitelist_to someone@example.org\r
whitelist_subject [Bug *]\r
header OURS From =~ /@example/\r
"""


@pytest.fixture(scope="module")
def daemon(shared_home):
    policy = {"deny": ["fixed.example"], "authserv_ids": ["mx.example.org"]}
    users = {"domains": ["head-office.example"], "tag_delimiters": "+-"}
    with Daemon(shared_home / "spamd", policy=policy, users=users, workers=2) as daemon:
        yield daemon


def rule(daemon, sender, user="nobody@example.org", head=""):
    return daemon.call(f"/v1/check?user={user}", f"{head}From: {sender}\n\nhello\n".encode())["rule"]


def test_an_entry_applies_at_once_beside_the_settings_until_it_is_removed(daemon):
    added = daemon.cli("deny", "add", "*@Offers.Example", "fixed.example")
    assert added.stdout.startswith(b"Added offers.example to the deny list for everyone.\n")
    assert rule(daemon, "x@mail.offers.example") == "DENIED"
    assert {b"offers.example", b"fixed.example  # in the settings"} <= {*daemon.cli("deny", "list").stdout.splitlines()}
    removed = daemon.cli("deny", "remove", "offers.example", "fixed.example", "--json")
    assert json.loads(removed.stdout)["outcomes"] == {"offers.example": "removed", "fixed.example": "in_settings"}
    assert removed.returncode == 65
    assert [rule(daemon, f"x@{name}.example") for name in ("offers", "fixed")] == ["NOT_READY", "DENIED"]


def test_a_users_or_a_domains_entry_comes_first_and_applies_to_nobody_else(daemon):
    assert daemon.cli("allow", "--user", "Sales+x@example.org", "add", "fixed.example").stderr == b""
    daemon.call("/v1/allow/add?user=example.net", b"x@fixed.example")
    users = "sales@example.org", "ops@example.net", "ops@example.org"
    rules = [rule(daemon, "x@fixed.example", user, VOUCHED.format("fixed.example")) for user in users]
    assert rules == ["ALLOWED", "ALLOWED", "DENIED"]
    assert rule(daemon, "x@fixed.example", users[0], "Authentication-Results: mx.example.org; spf=fail\n") == "DENIED"
    assert daemon.call("/v1/allow/list")["total"] == 0
    assert b"fixed.example  # for sales@example.org\n" in daemon.cli("allow", "list", "--all").stdout


@pytest.mark.parametrize(("lead", "typed"), list(product(["", "@", "ops@"], FORMS)))
def test_an_international_domain_has_its_lists_in_either_form(daemon, lead, typed):
    owner = quote(lead + typed)
    daemon.call(f"/v1/deny/add?user={owner}", b"junk.example")
    assert [rule(daemon, "x@junk.example", quote(f"ops@{form}")) for form in FORMS] == ["DENIED", "DENIED"]
    assert daemon.call(f"/v1/deny/list?all=1&search={quote('büch')}")["total"] == 1
    [other] = (quote(lead + form) for form in FORMS if form != typed)
    assert daemon.call(f"/v1/deny/list?user={other}")["total"] == 1
    daemon.call(f"/v1/deny/remove?user={other}", b"junk.example")
    assert rule(daemon, "x@junk.example", quote(f"ops@{typed}")) == "NOT_READY"


@pytest.mark.parametrize("spelling", ["", "@", "*@", ".", "*."])
@pytest.mark.parametrize("domain", ["Branch.example", "head-office.example"])
def test_a_domain_may_be_named_as_in_the_settings(daemon, spelling, domain):
    daemon.call(f"/v1/deny/add?user={spelling}{domain}", b"junk.example")
    assert rule(daemon, "x@junk.example", f"ops@{domain}") == "DENIED"
    assert daemon.call(f"/v1/deny/remove?user=@{domain}", b"junk.example")["outcomes"]["junk.example"] == "removed"


def test_one_import_fills_both_lists_and_names_only_the_lines_that_matter(daemon):
    result = daemon.cli("deny", "import", "-", "--user", "importer", input=LOCAL_CF)
    assert result.returncode == 0 and result.stdout.splitlines() == [
        b"Added 2 to the allow list for importer. Already there: 0.",
        b"Added 5 to the deny list for importer. Already there: 0.",
    ]
    assert daemon.cli("deny", "import", str(daemon.home / "absent.cf")).returncode == 65
    assert [number for number in range(1, 14) if b"line %d," % number in result.stderr] == [5, 11, 12]
    assert daemon.cli("allow", "list", "--user", "importer").stdout == b"a@b.example\npartner.example\n"
    denied = ["a@one.example", "x@two.example", "x@a.three.example", "promo-12@any.example", "x@five.example"]
    spared = ["b@one.example", "x@three.example", "promo-123@any.example", "gone@four.example", "x@partner.example"]
    assert [sender for sender in denied + spared if rule(daemon, sender, "importer") == "DENIED"] == denied


def test_whitelist_to_allows_every_sender_for_that_recipient(start_daemon):
    daemon, signed = start_daemon(policy={"authserv_ids": ["mx.example.org"]}), VOUCHED.format("any.example")
    answer = daemon.call(
        "/v1/allow/import", b"whitelist_to Abuse@example.org\nall_spam_to *@example.net ab*@example.org"
    )
    assert answer["added"] == 2 and "ab*@" in answer["skipped"][0]["problem"]
    users = "abuse@example.org", "ops@example.net", "ops@example.org"
    assert [rule(daemon, "x@any.example", user, signed) for user in users] == ["ALLOWED", "ALLOWED", "NOT_READY"]
    assert daemon.cli("allow", "remove", "*", "--user", users[0]).stdout.startswith(b"Removed *")
    assert daemon.cli("allow", "add", "*").returncode == 65


def test_a_plain_file_has_every_bad_line_named(daemon):
    answer = daemon.call("/v1/allow/import?user=plain", b"good.example\nword\nAccounts team\n")
    assert answer["added"] == 1 and [each["line"] for each in answer["skipped"]] == [2, 3]


@pytest.mark.parametrize(
    "entry",
    ["*", "*@*.*", "word", "a@", "192.0.2.1", "a\x1b@b.example", "a@b@c.d"],
)
def test_one_bad_entry_refuses_them_all(daemon, entry):
    status, reply = daemon.request("POST", "/v1/deny/add?user=careful", f"good.example\n{entry}".encode())
    assert status == 400 and repr(entry) in json.loads(reply)["error"]
    assert daemon.call("/v1/deny/list?user=careful")["total"] == 0


def test_an_allow_entry_that_anyone_could_forge_is_pointed_out(start_daemon):
    assert b"policy.authserv_ids" in start_daemon().cli("allow", "add", "partner.example").stderr
