import pytest

from spamd.mail.domains import linked_domain
from spamd.mail.reading import read


def origin(body="", author="Desk <desk@mail.shop.co.uk>", kind="html", head=""):
    raw = f"{head}From: {author}\nContent-Type: text/{kind}; charset=utf-8\n\n{body}\n"
    return read(raw.encode(), authserv_ids={"mx.example.org"}).origin


@pytest.mark.parametrize(
    ("target", "domain"),
    [
        ("HTTPS://Www.Shop.co.uk.:8443/a?b=http://other.example", "shop.co.uk"),
        ("https://shop.co.uk:x@evil.example/@shop.co.uk", "evil.example"),
        (" ht\ntps:\\\\evil.example\\@shop.co.uk", "evil.example"),
        ("http://%65vil.example", "evil.example"),
        ("http://bücher.example", "xn--bcher-kva.example"),
        ("http://sh\u00adop\u3002example", "shop.example"),
        ("https://one.github.io", "one.github.io"),
        ("http://192.0.2.1/shop.co.uk", "192.0.2.1"),
        ("http://[2001:db8::1]:80/", "[2001:db8::1]"),
        ("mailto:a@shop.co.uk", ""),
        ("#top", ""),
    ],
)
def test_a_link_leads_where_a_browser_would_go(target, domain):
    assert linked_domain(target) == domain


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        ([], []),
        (["shop.co.uk", "www.shop.co.uk"], [True]),
        (["shop.co.uk", "a.example"], [True, False]),
        (["b.co.uk"], [False]),
    ],
)
def test_links_are_compared_with_the_senders_registered_domain(hosts, expected):
    page = origin("".join(f'<a href="https://{host}/">Open</a>' for host in hosts))
    for found in page, origin(" ".join(f"See https://{host}/a." for host in hosts), kind="plain"):
        assert [domain == found.domain for domain in found.link_domains] == expected


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("https://www.bank.example/login", "bank.example"),
        ("Sign in at <b>Bank</b>.com.", "bank.com"),
        ("www.track.example", None),
        ("track.example, for bank.example", None),
        ("absa.co.za", "absa.co.za"),
        ("www.bank.md", "bank.md"),
        ("README.md and photos.zip", None),
        ("report.pdf, version 2.1", None),
        ("first.name@bank.example", None),
    ],
)
def test_a_link_is_disguised_if_its_text_names_only_other_domains(text, named):
    assert origin(f'<a href="https://a.track.example/">{text}</a>').disguised_link == (
        named and (named, "track.example")
    )


@pytest.mark.parametrize(
    ("name", "claimed"),
    [
        ('"Boss@Example.org"', "boss@example.org"),
        ('"The Boss (boss@example.org)"', "boss@example.org"),
        ("=?utf-8?q?Boss_=3Cboss=40example.org=3E?=", "boss@example.org"),
        ("boss@example.org", "boss@example.org"),
        ('"X@shop.example"', ""),
        ('"Ann@Work, sale @ shop.com"', ""),
    ],
)
def test_a_display_name_may_claim_another_address(name, claimed):
    assert origin(author=f"{name} <x@shop.example>").claimed_address == claimed


def test_only_a_well_formed_author_is_vouched_for():
    head = "Authentication-Results: mx.example.org; dkim=pass header.d=shop.co.uk\n"
    assert origin(head=head).vouched == "shop.co.uk"
    assert origin(head=head, author="a@bank.example <desk@shop.co.uk>").vouched == ""
