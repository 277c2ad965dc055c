import random
from itertools import permutations

import pytest

from spamd.errors import BadInput
from spamd.filter.users.names import UserNames, tagged_address
from spamd.settings.schema import Users
from spamd.store.lesson import SITE
from spamd.verdict import Envelope
from tests.sample_mail import ham, spam

NAMES = UserNames(Users(domains=["Example.org"], aliases={"Orders@example.net": "sales", "root": "ops"}))
TOPICS = ["tulips", "compost", "pruning", "orchids", "seedlings", "mulch", "greenhouse", "ferns", "trellis", "bulbs"]


def newsletter(issue):
    dice = random.Random(issue)
    return (
        f"From: Garden Weekly <news@garden.example>\nTo: office@example.org\nSubject: Garden Weekly, issue {issue}\n"
        f"List-Id: <weekly.garden.example>\nMessage-ID: <{issue}@garden.example>\n\n"
        f"This week in the garden: {' '.join(dice.choices(TOPICS, k=40))}.\nLeave at http://garden.example/leave\n"
    ).encode()


@pytest.mark.parametrize(
    ("name", "user"),
    [
        ("Sales", "sales"),
        ("<SALES+fair@EXAMPLE.ORG.>", "sales"),
        ("<@a.example,@b.example:sales@example.org>", "sales"),
        ("orders+x@example.net", "sales"),
        ("sales@example.com", "sales@example.com"),
        ("+plus@example.com", "+plus@example.com"),
        ("Jörg@BÜCHER.example.", "jörg@xn--bcher-kva.example"),
        ("sales@bu\u0308cher.example", "sales@xn--bcher-kva.example"),
        ("sales@straße.example", "sales@xn--strae-oqa.example"),
        ("jörg.müller", "jörg.müller"),
        ("nobody", "nobody"),
        ("<>", None),
        ("root", "ops"),
        (None, None),
    ],
)
def test_names_and_addresses_map_to_users(name, user):
    assert NAMES.user(name) == user


@pytest.mark.parametrize(("written", "given"), [*permutations(["bücher.example", "xn--bcher-kva.example"])])
def test_the_settings_may_name_either_form_of_a_domain(written, given):
    assert UserNames(Users(domains=[written])).user(f"sales@{given}") == "sales"
    assert UserNames(Users(aliases={f"info@{written}": "sales"})).user(f"info@{given}") == "sales"
    assert tagged_address(f"Report+Spam@{written}") in NAMES.spellings(f"report+spam@{given}")


def test_only_naming_nobody_teaches_the_site():
    assert [NAMES.administrators_teacher(name) for name in (None, "nobody")] == [SITE, "nobody"]
    assert [NAMES.means_no_user(name) for name in ("Debian-exim", "root", "sales")] == [True, False, False]
    for name in ("", " ", "<>", "a\nb", "x" * 400):
        with pytest.raises(BadInput):
            NAMES.administrators_teacher(name)


def test_root_is_a_user_like_any_other(start_daemon):
    daemon = start_daemon(policy={"recipients": {"root": {"deny": ["garden.example"]}}})
    assert daemon.request("POST", "/v1/learn/spam?user=", spam(1))[0] == 400
    assert daemon.cli("learn", "spam", "--user", "root", input=spam(1)).returncode == 0
    daemon.call("/v1/learn/spam?user=root", spam(2))
    assert [entry["user"] for entry in daemon.call("/v1/history")["entries"]] == ["root", "root"]
    for raw, rule in (spam(1), "REPORTED_SPAM"), (newsletter(1), "DENIED"):
        rules = [daemon.call(f"/v1/check{query}", raw)["rule"] for query in ("?user=root", "?user=sales", "")]
        assert rules == [rule, "NOT_READY", "NOT_READY"]


def test_two_users_disagree_about_a_newsletter_and_both_are_right(make_filter):
    trained = make_filter()
    for issue in range(3):
        trained.learn(newsletter(issue), True, "sales")
        trained.learn(newsletter(issue), False, "support")
    for issue in range(10, 20):
        assert [trained.score(newsletter(issue), user).label for user in ("sales", "support")] == ["spam", "ham"]
    assert {trained.score(ham(n), "sales").label for n in range(30)} == {"ham"}
    for recipients in permutations(["sales", "support", "desk"]):
        verdict = trained.judge.verdict(trained.judge.read(newsletter(10)), Envelope("smtp", None, "", recipients))
        assert verdict.score == trained.score(newsletter(10), "support").score


def test_one_users_false_reports_cost_another_no_ham(make_filter):
    trained = make_filter()
    for n in range(300):
        trained.learn(ham(n), True, "careless")
    assert [trained.score(ham(n), "sales").label for n in range(300, 500)].count("spam") == 0


@pytest.mark.parametrize("users", [2, 3, 20])
def test_a_site_taught_only_by_its_users_serves_one_who_never_reports(make_filter, users):
    site = make_filter(each=0)
    for n in range(60):
        site.learn(spam(n), True, f"user{n % users}")
    for n in range(60):
        site.learn(ham(n), False, f"user{n % users}")
    assert {site.score(ham(n), "silent").label for n in range(100, 140)} == {"ham"}
    assert {site.score(spam(n), "silent").label for n in range(100, 140)} == {"spam"}
