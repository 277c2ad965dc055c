import pytest

from spamd.mail.body.parts import GTUBE
from spamd.settings.building import BadSetting, build
from spamd.settings.checking import check_values
from spamd.settings.schema import Settings
from spamd.verdict import Envelope
from tests.sample_mail import spam

USERS = {"domains": ["a.example"], "aliases": {"info@b.example": "sales"}}
POLICY = {
    "required_score": 6,
    "quarantine_score": 50,
    "reject_score": 90,
    "deny": ["offers.example"],
    "allow_networks": ["192.0.2.1"],
    "recipients": {
        "A.example": {"required_score": 7, "reject_score": None, "allow": ["offers.example"]},
        "sales": {"required_score": 8.04, "deny": ["offers.example"]},
        "info@b.example": {"quarantine_score": 9},
        "ops@a.example": {"reject_score": 20},
        "@off.example": {"enabled": False},
        "keen@off.example": {"enabled": True},
        "lax@b.example": {"required_score": 500},
        "xn--bcher-kva.example": {"required_score": 9},
        "Straße.example": {"required_score": 4},
        "example": {"enabled": False},
    },
}
OFFER = b"From: x@offers.example\n\nhello\n"
TEST_SPAM = f"Subject: test\n\n{GTUBE}\n".encode()


@pytest.fixture
def judge(make_filter):
    return make_filter(policy=POLICY, users=USERS).judge


def verdict(judge, raw, *recipients, **envelope):
    return judge.verdict(judge.read(raw), Envelope("milter", recipients=recipients, **envelope))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (None, (6, 50, 90, True)),
        ("x@b.example", (6, 50, 90, True)),
        ("X+tag@A.example.", (7, 50, None, True)),
        ("x@mail.a.example", (7, 50, None, True)),
        ("x", (7, 50, None, True)),
        ("ops@a.example", (7, 50, 20, True)),
        ("ops", (7, 50, 20, True)),
        ("sales@a.example", (8.1, 9, None, True)),
        ("info@b.example", (8.1, 9, 90, True)),
        ("x@Bücher.example", (9, 50, 90, True)),
        ("x@xn--strae-oqa.example", (4, 50, 90, True)),
        ("x@strasse.example", (6, 50, 90, True)),
        ("x@off.example", (6, 50, 90, False)),
        ("keen@off.example", (6, 50, 90, True)),
        ("PostMaster+x@b.example", (6, 50, None, True)),
        ("<abuse@b.example>", (6, 50, None, True)),
    ],
)
def test_the_most_specific_setting_wins_key_by_key(judge, name, expected):
    found = judge.recipients.named(name).treatment
    assert (found.required_score, found.quarantine_score, found.reject_score, found.enabled) == expected


def test_the_required_score_decides_the_label_but_a_denied_sender_is_always_spam(judge):
    usual, lax = (verdict(judge, spam(1), to) for to in ("x@b.example", "lax@b.example"))
    assert (usual.label, usual.required_score, lax.label, lax.required_score) == ("spam", 6, "unsure", 500)
    assert usual.score == lax.score
    denied = verdict(judge, OFFER, "lax@b.example")
    assert (denied.label, denied.score) == ("spam", 500)


def test_lists_go_from_the_user_through_the_domain_to_the_site(judge):
    names = "sales@a.example", "x@a.example", "x@b.example"
    rules = [verdict(judge, OFFER, to, client_address="192.0.2.1").rule for to in names]
    assert rules == ["DENIED", "ALLOWED", "DENIED"]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("y@b.example", ("spam", "GTUBE", "reject")),
        ("postmaster@b.example", ("spam", "GTUBE", "quarantine")),
        ("x@off.example", ("unsure", "OFF_FOR_SOME", "deliver")),
    ],
)
def test_one_copy_for_several_recipients_gets_the_mildest_treatment(judge, other, expected):
    for recipients in ("x@b.example", other), (other, "x@b.example"):
        found = verdict(judge, TEST_SPAM, *recipients)
        assert (found.label, found.rule, found.action) == expected


def test_the_reported_required_score_is_that_of_the_recipient_who_decided(judge):
    found = verdict(judge, spam(1), "x@b.example", "lax@b.example", "x@a.example")
    assert (found.label, found.required_score) == ("unsure", 500)


def test_of_a_crowd_of_recipients_few_are_looked_up_and_none_is_refused(judge):
    crowd = [f"user{n}@b.example" for n in range(20_000)]
    assert len(judge.recipients.of(Envelope("spamc", recipients=crowd))) == 1001
    assert verdict(judge, TEST_SPAM, *crowd[:1000]).action == "reject"
    assert verdict(judge, TEST_SPAM, *crowd).action == "quarantine"


def test_when_the_time_for_lookups_is_up_the_other_recipients_keep_only_their_settings(judge, monkeypatch):
    monkeypatch.setattr("spamd.filter.users.recipients._LOOKUP_SECONDS", -1)
    assert verdict(judge, OFFER, "x@b.example", "x@a.example", client_address="192.0.2.1").rule == "DENIED"
    assert verdict(judge, OFFER, "x@b.example", "x@off.example").rule == "OFF_FOR_SOME"


@pytest.mark.parametrize(
    ("policy", "advice"),
    [
        ({"required_hits": 5}, "`required_score`"),
        ({"recipients": {"sales": {"score": 5}}}, "`required_score`"),
        ({"required_score": 0}, "above 0"),
        ({"recipients": {"sales": {"enabled": "maybe"}}}, "true or false"),
        ({"required_score": 8, "reject_score": 6}, "at least 8"),
        ({"recipients": {"sales": {"reject_score": 4}}}, "recipients.sales.reject_score: 4 would stop"),
        ({"recipients": {"sales": {"quarantine_score": 9, "reject_score": 8}}}, "below reject_score"),
    ],
)
def test_a_mistake_in_a_policy_names_its_remedy(policy, advice):
    with pytest.raises(BadSetting, match=advice):
        check_values(build(Settings, {"policy": policy}))


def test_a_domain_has_no_tag_to_drop(make_filter):
    sections = {"shop-online.example": {"reject_score": 6}, "First.Last": {"reject_score": 7}}
    users = {"domains": ["a.example"], "tag_delimiters": "+-"}
    named = make_filter(0, policy={"recipients": sections}, users=users).judge.recipients.named
    names = "x@shop-online.example", "first.last-fair@a.example", "shop@a.example"
    assert [named(name).treatment.reject_score for name in names] == [6, 7, None]
