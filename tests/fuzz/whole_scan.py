"""A whole scan, with lists and policy on, and the syntax of headers and HTML to build hostile mail from."""

from functools import cache
from unittest.mock import patch

from spamd.evaluation.scratch import Scratch
from spamd.filter.explaining.clues import explain
from spamd.filter.marking import marks_for
from spamd.mail.headers.rewriting import rewrite
from spamd.protocols.spamc import wire
from spamd.settings.building import build
from spamd.settings.schema import Settings
from spamd.store.listing import Listing
from tests.sample_mail import ham, spam

POLICY = {
    "allow": ["partner.example"],
    "deny": ["offers.example"],
    "authserv_ids": ["mx.example.org"],
    "subject_tag": "[SPAM]",
    "recipients": {"example.org": {"required_score": 6}, "sales": {"deny": ["a.example"]}},
}
_RESULTS = b"Authentication-Results: mx.example.org; "
_NAMES = b"From Reply-To To Subject Message-ID In-Reply-To References Received DKIM-Signature X-Spam-Flag List-Id"
_NAMES += b" Content-Type Content-Disposition Content-Transfer-Encoding Authentication-Results Auto-Submitted"
HEADER_WORDS = [
    *(bytes([byte]) for byte in b'()"\\<>@,;:.=/[]*?-_ \t\r\n\0a1\xff'),
    *(b"\n%b: " % name for name in _NAMES.split()),
    *b"=?utf-8?q? =?utf-8?b?QQ==?= ?=".split(),
    *b"\\( () a@b.example a. .a xn-- \xc3\xa9 \xcc\x81 i= =3B x-spam- name*0*= %41".split(),
    *(
        b"\n ",
        b"\n" + _RESULTS,
        b";dkim=pass ",
        b";dmarc=fail ",
        b"header.d=",
        b"(p=",
        b"boundary=",
        b"multipart/mixed;",
    ),
]
_TAGS = b"a b p div table tr td col svg math select template style script details bdo font li form x".split()
HTML_WORDS = [
    *(b"<%b>" % tag for tag in _TAGS),
    *(b"</%b>" % tag for tag in _TAGS),
    *b"< > / = \" ' & &amp; &#x <!-- --> <![CDATA[".split(),
    *b"{ } ( ) , ; : * .a #a [a] a \xe2\x80\xae \xcc\x81 www. a. @ \\".split(),
    *(
        b" ",
        b"<a href=http://",
        b"<p style=",
        b"<p class=a ",
        b"display:none",
        b"var(--a)",
        b"calc(",
        b"@media ",
        b":not(",
    ),
    *(b"--a:", b":has(", b"<img src=", b"<a href=//a.example>b.example", b"\n--b\nContent-Type: text/html\n\n"),
]
# What stands before and after the place where hostile text goes.
HEADER_PLACES = [
    *((b"%b: " % name, b"\nFrom: a@b.example\nReply-To: c@d.example\n\nhello\n") for name in _NAMES.split()),
    (b"From: ", b" <a@b.example>\n\nhello\n"),
    (_RESULTS + b"dkim=pass ", b"\nFrom: a@partner.example\n\nhello\n"),
    (_RESULTS + b"dmarc=none\n" + _RESULTS + b"dmarc=fail ", b"\nFrom: a@partner.example\n\nhello\n"),
    (b"From a\nX-Envelope-From: <", b">\nX-Envelope-To: sales\n\nhello\n"),
    (b"From a\nX-Envelope-To: ", b"\nFrom: a@b.example\n\nhello\n"),
]
_HTML = b"From: a@b.example\nContent-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/html\n\n"
HTML_PLACES = [
    (_HTML, b"hello"),
    (_HTML + b"<style>", b"</style><p class=a>hello"),
    (_HTML + b'<p style="', b'">hello'),
    (_HTML + b'<a href="http://', b'">bank.example</a>'),
    (_HTML + b'<a href="http://a.example">', b"</a>"),
]


def hostile_message(dice, size, *, in_html):
    """Up to three short runs of syntax, each repeated to fill its share of `size`."""
    words, places = (HTML_WORDS, HTML_PLACES) if in_html else (HEADER_WORDS, HEADER_PLACES)
    before, after = dice.choice(places)
    runs = [b"".join(dice.choices(words, k=dice.randint(1, 4))) for _ in range(dice.randint(1, 3))]
    pieces = [
        b"".join(dice.choices(words, k=dice.randrange(3))) + run * (size // len(runs) // len(run)) for run in runs
    ]
    return before + b"".join(pieces) + after


@cache
def _judge():
    scratch = Scratch(build(Settings, {"policy": POLICY}), key=b"a key for a test", slot_bits=18)
    for n in range(25):
        scratch.learn(ham(n), False)
        scratch.learn(spam(n), True)
    scratch.learn(spam(30), True, "sales")
    with scratch.writer.changing():
        scratch.writer.lists.add(Listing(0, "deny", owner, "*a?b*@*.example", 0) for owner in ("", "sales"))
    return scratch.judge


def _raise(event, error):
    raise error


def whole_scan(data):
    """No part of a scan fails, from the envelope to the marked message and the lesson that it would make."""
    judge, request = _judge(), wire.parse_head(b"REPORT SPAMC/1.5\r\n\r\n")
    with patch("spamd.telemetry.faults.log_fault", _raise):
        message = judge.read(data)
        verdict = judge.verdict(message, wire.envelope_of("spamc", request, data))
        explain(judge, message, verdict, brief=True)
        rewrite(data, *marks_for(verdict, judge.policy))
        message.sample()
