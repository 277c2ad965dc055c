import pytest

from spamd.mail.headers.authentication import UNCHECKED, Authentication, authentication
from spamd.mail.headers.parsing import message_head
from spamd.mail.reading import read
from tests.peers.opendkim import Checkers
from tests.peers.postfix import Postfix

SERVERS = {"mx.example.org"}
NAME = "Authentication-Results:"
OURS = f"{NAME} mx.example.org;"
PASS = "dkim=pass header.d=partner.example"
NO_DMARC = f"{OURS} dmarc=none (p=none dis=none) header.from=partner.example"


def checks(head):
    return authentication(message_head(head.encode()), SERVERS)


@pytest.mark.parametrize(
    "head",
    [
        f"{NAME} MX.Example.ORG 1; {PASS}",
        f'{NAME} (a; b) "mx.example.org" (c (d)) 1 ;{PASS};',
        f"{NAME} mx.example.org/4ABC; {PASS}",
        f"authentication-results :\r\n\tmx.example.org;\r\n\t{PASS}\r\n",
        f"{OURS} dkim (a) / 1 = (b) pass header (c) . d = partner.example(fine)",
        f'{OURS} dkim=pass reason="header.d=other.example; \\"" header.d="partner.example"',
        f'{OURS} dkim=pass header.i="a b"@partner.example',
        f"{OURS} dkim=pass header.i=@mail.partner.example header.d=partner.example",
        f"{OURS} dkim=fail header.d=partner.example; x-new=7; dkim=pass {'(' * 50}{')' * 50} header.d=partner.example",
        f"{OURS} dmarc=pass action=none header.from=partner.example",
        f"{OURS} spf=pass (sender SPF authorized) smtp.mailfrom=bounces@partner.example (client-ip=192.0.2.7; helo=a)",
        f"{OURS} {'dkim=fail header.d=other.example; ' * 200}{PASS}",
        f"{NO_DMARC}\n{OURS} spf=none smtp.mailfrom=a.example\nX-Other: 1\n{OURS}\n\t{PASS} header.b=a+/b",
        f"{NO_DMARC}\n{NAME} mx.example.org (a; b) 1; dkim = pass (c (d)) header . d = partner.example",
        f"{NO_DMARC}\n{OURS} iprev=pass smtp.remote-ip=2001:db8::1; {PASS} header.b=ab+/cd==; dkim-atps=neutral",
        f"{OURS} dkim=fail header.d=other.example\n{OURS} {PASS}",
        f"Received: by inner\n{NAME} inner.example.org; dkim=none\nReceived: by mx\n{OURS} {PASS}",
    ],
)
def test_a_pass_is_read_in_any_spelling_and_from_any_of_our_headers(head):
    assert checks(head).voucher("mail.partner.example") == "partner.example"


@pytest.mark.parametrize(
    "head",
    [
        f"{NAME} mx.example.org.evil.example; {PASS}",
        f"{NAME} (mx.example.org;) evil.example; {PASS}",
        f"{NAME} mx.example.org 2; {PASS}",
        f"{NAME} (\0) mx.example.org; {PASS}",
        f"ARC-{NAME} mx.example.org; {PASS}",
        f"X-Note: a\r{OURS} {PASS}",
        f"{OURS} dkim=passed header.d=partner.example",
        f"{OURS} x-dkim=pass header.d=partner.example",
        f"{OURS} dkim=fail (((a)); {PASS} )",
        f"{OURS} dkim=fail (never closed; {PASS}",
        f'{OURS} dkim=fail reason="never closed; {PASS}',
        f"{OURS} dkim=pass header.d=evil.example header.i=x header.d=partner.example",
        f"{OURS} dkim=pass header.d=partner.example(x).evil.example",
        f'{OURS} dkim=pass header.d="partner.example".evil.example',
        f"{OURS} dkim=none\n{OURS} {PASS}",
        f"{OURS} dkim=fail header.d=partner.example\n{OURS} {PASS}",
        f"{OURS} dmarc=fail header.from=partner.example\n{OURS} {PASS}",
        f"{NO_DMARC}\n{OURS} dmarc=pass header.from=partner.example",
        f"{OURS} spf=pass smtp.helo=partner.example",
        f'{OURS} spf=pass smtp.mailfrom="a@partner.example "@evil.example',
        f"{OURS} dmarc=pass header.from=partner.example; spf=none\n{OURS} spf=pass smtp.mailfrom=partner.example",
        f"{NO_DMARC}\nReceived: from outside\n{OURS} {PASS}",
    ],
)
def test_what_a_sender_could_have_written_vouches_for_nothing(head):
    assert checks(head).voucher("partner.example") == ""


@pytest.mark.parametrize(
    "result",
    [
        "dmarc=fail (p=reject dis=none) header.from=a.example",
        "dmarc=fail (sp=NONE p=REJECT dis=NONE) header.from=a.example",
        'dmarc=fail reason="SPF not aligned" header.from=a.example (policy=reject)',
        "dmarc=fail policy.dmarc=reject header.from=a.example",
        "dmarc=fail action=oreject header.from=a.example",
    ],
)
def test_the_policy_is_read_as_each_checker_writes_it(result):
    found = checks(f"{OURS} spf=softfail smtp.mailfrom=x@b.example; dkim=none; {result}")
    assert found == Authentication("none", "softfail", "fail", "reject", (), "a.example")


@pytest.mark.parametrize(
    ("signer", "author", "is_aligned"),
    [
        ("mail.shop.co.uk", "news.shop.co.uk", True),
        ("co.uk", "shop.co.uk", False),
        ("a.github.io", "b.github.io", False),
    ],
)
def test_domains_are_aligned_if_they_were_registered_as_one(signer, author, is_aligned):
    assert bool(checks(f"{OURS} dkim=pass header.d={signer}").voucher(author)) == is_aligned


def test_no_header_and_no_result_are_no_evidence():
    assert checks("Subject: hello") == checks(f"{OURS} none") == UNCHECKED


def test_with_opendkim_and_opendmarc_only_a_real_signature_vouches(home):
    raw = b"From: desk@partner.example\r\nDate: Sat, 2 Jan 2027 10:00:00 +0000\r\nSubject: Hello\r\n\r\nHello\r\n"
    forgeries = [PASS, f"{PASS}; junk", f"{PASS} a.b=c", PASS + "\r\n (padding)" * 500, PASS.replace("=", "/1=", 1)]
    forgeries += [PASS.replace(".", "(a).", 1), "dmarc=pass action=none header.from=partner.example"]
    forgeries += [PASS.replace(" ", ' reason="(a" '), f"{PASS} header.b=a==; spf=none", PASS.replace("=", " = ")]
    forgeries = [f"{OURS} {forged}" for forged in forgeries]
    forgeries += [f"{NAME} mx.example.org{tail}; {PASS}" for tail in ("(a)", "/a.", "/a..b", "/a.-b", "/a.b (c) 1")]
    smuggled = b"@evil.example=3B=20dkim=3Dpass=20header.d=3Dpartner.example=20header.i=3D@evil.example"
    with (
        Checkers(home / "checkers", ["partner.example", "evil.example"]) as checkers,
        Postfix(home / "postfix", f"smtpd_milters = {checkers.milters}") as postfix,
    ):

        def vouched(message):
            postfix.send(message, xclient="ADDR=192.0.2.9")
            origin = read(postfix.take()[0], authserv_ids=SERVERS).origin
            assert origin.checks.dmarc != "pass"
            return origin.vouched

        assert vouched(checkers.signed(checkers.signed(raw, "partner.example"), "evil.example")) == "partner.example"
        assert not vouched(checkers.signed(raw, "evil.example", identity=smuggled))
        assert not any(vouched(f"{forged}\r\n".encode() + raw) for forged in forgeries)
