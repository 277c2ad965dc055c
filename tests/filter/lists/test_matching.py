import pytest

from spamd.filter.lists.entries import checked_entry
from spamd.store.lesson import SITE
from spamd.store.listing import Listing
from spamd.verdict import Envelope
from tests.sample_mail import spam

POLICY = {
    "allow": ["Partner.example", "news@bulk.example"],
    "deny": ["@bulk.example", "ads@partner.example"],
    "recipients": {"Sales@example.org": {"deny": ["partner.example"]}},
    "authserv_ids": ["mx.example.org"],
    "allow_networks": ["192.0.2.0/24"],
}
OURS = "Authentication-Results: mx.example.org;"
PITCH = spam(1).partition(b"\n")[2]  # With no From. The model is sure of it.


@pytest.fixture
def rule(make_filter):
    judge = make_filter(policy=POLICY).judge
    return lambda head, rest=PITCH, **envelope: (
        judge.verdict(judge.read(f"{head}\n".encode() + rest), Envelope("milter", **envelope)).rule
    )


@pytest.mark.parametrize(
    ("result", "is_spared"),
    [("none", True), ("spf=softfail", True), ("spf=fail", False), ("dkim=fail", False), ("dmarc=fail", False)],
)
def test_an_unsigned_sender_is_spared_unless_a_check_fails_or_the_model_is_sure(rule, result, is_spared):
    head = f"{OURS} {result}\nFrom: desk@partner.example"
    assert (rule(head, b"\nhello\n") == "ALLOWED") == is_spared and rule(head) == "LOOKS_SPAM"


@pytest.mark.parametrize(
    "proof",
    [
        f"{OURS} dkim=pass header.d=partner.example header.s=a",
        f'{OURS}\n\tspf=none;\n\tdkim=pass (2048-bit key; good) header.i=@partner.example header.b="a;b"',
        f"{OURS} spf=pass smtp.mailfrom=bounces.partner.example",
        f"{OURS} DMARC=pass (p=reject) header.from=mail.partner.example",
    ],
)
def test_an_allow_entry_applies_after_a_pass_at_our_own_server(rule, proof):
    assert rule(f"{proof}\nFrom: Desk <desk@mail.partner.example>") == "ALLOWED"


@pytest.mark.parametrize(
    "proof",
    [
        "X-Nothing: at all",
        "Authentication-Results: elsewhere.example; dkim=pass header.d=partner.example",
        f"{OURS} dkim=fail header.d=partner.example",
        f"{OURS} dkim=pass header.d=notpartner.example",
        f"{OURS} dkim=pass header.d=example",
        f"{OURS} dkim=fail (x; dkim=pass header.d=partner.example )",
        f'{OURS} spf=pass smtp.mailfrom="; dkim=pass header.d=partner.example "@other.example',
        f"{OURS} dkim=none\n{OURS} dkim=pass header.d=partner.example",
        f"{OURS} dkim=pass header.d=partner.example\nFrom: other@other.example",
    ],
)
def test_an_unproven_from_address_is_not_allowed(rule, proof):
    assert rule(f"{proof}\nFrom: desk@partner.example") == "LOOKS_SPAM"


@pytest.mark.parametrize("author", ["{0} <{0}>", "Deals [HOT] <{0}>", "Offers :) <{0}>", "<{0}>,", '"Offers <{0}>'])
def test_a_malformed_from_is_enough_to_deny_but_never_to_allow(rule, author):
    assert rule(f"From: {author.format('x@bulk.example')}") == "DENIED"
    assert rule(f"From: {author.format('x@partner.example')}", client_address="192.0.2.7") == "LOOKS_SPAM"


def test_a_listed_network_is_proof_but_a_display_name_is_not_an_address(rule):
    assert rule("From: desk@partner.example", client_address="192.0.2.7") == "ALLOWED"
    assert rule("From: desk@partner.example", client_address="198.51.100.7") == "LOOKS_SPAM"
    assert rule('From: "desk@partner.example" <x@other.example>', client_address="192.0.2.7") == "LOOKS_SPAM"


def test_the_most_specific_entry_wins_and_a_recipients_list_comes_first(rule):
    near = {"client_address": "192.0.2.7"}
    assert [rule(f"From: {name}@bulk.example", **near) for name in ("news", "other")] == ["ALLOWED", "DENIED"]
    assert rule("From: ads@partner.example", **near) == "DENIED"
    assert rule("From: x@other.example", sender="bounce@a.bulk.example") == "DENIED"
    assert rule("From: desk@partner.example", recipients=["sales+x@example.org"], **near) == "DENIED"
    assert rule("From: desk@partner.example", recipients=["sales@example.org", "ops@example.org"], **near) == "ALLOWED"


@pytest.mark.parametrize(
    ("written", "entry"),
    [
        (" <A@Bücher.Example> ", "a@xn--bcher-kva.example"),
        ("Straße.example", "xn--strae-oqa.example"),
        ("*.Example.org", "example.org"),
        ("@example.org.", "example.org"),
        (".xyz", "*@*.xyz"),
        ("@localhost", "*@localhost"),
        ("*.news@example.org", "*.news@example.org"),
        ("*lottery*", "*lottery*"),
    ],
)
def test_an_entry_has_one_spelling(written, entry):
    assert checked_entry(written) == checked_entry(entry) == entry


@pytest.mark.parametrize("entry", ["Straße.example", "xn--strae-oqa.example"])
def test_an_international_domain_matches_in_each_form_and_matches_no_other(make_filter, entry):
    judge = make_filter(each=0, policy={"deny": [entry, "offers.example"]}).judge

    def is_denied(author="a@other.example", sender=""):
        message = judge.read(f"From: {author}\n\n".encode())
        return judge.verdict(message, Envelope("milter", sender=sender)).rule == "DENIED"

    for domain in ("straße", "mail.xn--strae-oqa", "\uff4fffers"):
        assert is_denied(f"a@{domain}.example") and is_denied(sender=f"a@{domain}.example")
    assert not is_denied("a@strasse.example")


@pytest.mark.parametrize(
    ("signer", "is_allowed"), [("strasse.example", False), ("xn--strae-oqa.example", True), ("straße.example", True)]
)
def test_only_an_international_domains_own_signature_vouches_for_it(make_filter, signer, is_allowed):
    scratch = make_filter(policy={"allow": ["straße.example"], "authserv_ids": ["mx"]})
    raw = f"Authentication-Results: mx; dkim=pass header.d={signer}\nFrom: a@straße.example\n".encode() + PITCH
    assert (scratch.score(raw).rule == "ALLOWED") == is_allowed


def test_the_longer_of_a_pattern_and_a_domain_wins(make_filter):
    scratch = make_filter(each=0, policy={"allow": ["shop.xyz"], "allow_networks": ["192.0.2.1"]})
    with scratch.writer.changing():
        scratch.writer.lists.add(Listing(0, "deny", SITE, entry, 0) for entry in ("*@*.xyz", "ads-*@shop.xyz"))
    messages = [scratch.judge.read(b"From: %b.xyz\n\n" % name) for name in (b"a@other", b"a@shop", b"ads-1@shop")]
    rules = [scratch.judge.verdict(each, Envelope("milter", client_address="192.0.2.1")).rule for each in messages]
    assert rules == ["DENIED", "ALLOWED", "DENIED"]


def test_the_reasons_name_an_allow_entry_that_lacked_a_voucher_and_the_entry_that_applied(make_filter):
    judge = make_filter(each=0, policy=POLICY).judge
    origin = judge.read(b"From: news@bulk.example\n\n").reading.origin
    unvouched, denied = judge.lists.reasons(origin, Envelope("http"), judge.recipients.named(None), True)
    assert "news@bulk.example on the allow list for everyone, but nothing vouched" in unvouched
    assert denied == "The sender matches bulk.example on the deny list for everyone."
