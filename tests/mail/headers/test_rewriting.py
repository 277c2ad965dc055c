import random
import re

import pytest

from spamd.mail.headers.parsing import MAX_REWRITTEN_BYTES, body_start, header_end, header_values
from spamd.mail.headers.rewriting import is_verdict_header, rewrite, tagged

OURS = [("X-Spam-Status", "No,\n\tscore=0.0")]
LF, CRLF = b"X-Spam-Status: No,\n\tscore=0.0\n", b"X-Spam-Status: No,\r\n\tscore=0.0\r\n"


def rewritten(raw, add=OURS, tag=""):
    block, offset = rewrite(raw, add, tag)
    return block + raw[offset:]


@pytest.mark.parametrize(
    ("raw", "end", "start"),
    [(b"A: b\n\nc", 5, 6), (b"A: b\r\n\r\nc\n\n", 6, 8), (b"\r\nc", 0, 2), (b"A: b\n", 5, 5), (b"", 0, 0)],
)
def test_headers_end_at_the_first_blank_line(raw, end, start):
    assert (header_end(raw), body_start(raw)) == (end, start)


def test_values_come_unfolded_and_in_order_from_the_headers_only():
    assert header_values(b"to : a,\r\n\tb\r\nReply-To: x\r\nTO:c\r\n\r\nTo: d\r\n", "To") == [b"a, b", b"c"]


def test_only_current_verdicts_are_verdict_headers():
    names = [b"X-Spam-Flag", b"x-SPAM-status ", b"X-Spam-Prev-Subject", b"X-Spammer", b"Subject"]
    assert [is_verdict_header(name) for name in names] == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b"hi", b"[S] hi"),
        (b" hi", b" [S] hi"),
        (b"", b"[S]"),
        (b"\r\n hi", b"[S]\r\n hi"),
        (b"Re: [S]", b"[S] Re: [S]"),
    ],
)
def test_tagging_twice_tags_once(value, expected):
    assert tagged(value, "[S]") == tagged(expected, "[S]") == expected


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"A: b\n\nX-Spam-Flag: body\n", LF + b"A: b\n\nX-Spam-Flag: body\n"),
        (b"x-SPAM-flag : NO\r\n\tfolded\r\nA: b\r\nX-Spam-A:\r\nX-Spam-B:\r\n\r\n", CRLF + b"A: b\r\n\r\n"),
        (b"A: b\nX-Spam-Flag: NO\r\nC: d\r\n\r\n", CRLF + b"A: b\nC: d\r\n\r\n"),
        (b"A: b\rX-Spam-Flag: NO\r\nC: d\r\n\r\n", CRLF + b"A: b\r\nC: d\r\n\r\n"),
        (b"A: b\n\rX-Spam-Flag: NO\nC: d\n\n", LF + b"A: b\nC: d\n\n"),
        (b"broken\nX-Spam-Flag: NO\nX-Spam-Prev-Subject: a\n\n", LF + b"broken\nX-Spam-Prev-Subject: a\n\n"),
        (b"\xef\xbb\xbfX-Spam-Flag: NO\n\n", b"\xef\xbb\xbf" + LF + b"\n"),
        (b"From a Mon\nReturn-Path:\n <a>\nA: b\n\n", b"From a Mon\nReturn-Path:\n <a>\n" + LF + b"A: b\n\n"),
        (b" yes\nA: b\n\n", b" yes\n" + LF + b"A: b\n\n"),
        (b"X-Spam-Flag\0: YES\nX-Spam-Flag\0 a b: YES\nA: b\n\n", LF + b"A: b\n\n"),
        (b"\0X-Sp\0am-Flag: YES\nX-Spam-Flag\n : YES\nA: b\n\n", LF + b"A: b\n\n"),
        (b"\nbody", LF + b"\nbody"),
        (b"", CRLF),
    ],
)
def test_rewriting_replaces_forged_verdicts_with_ours(raw, expected):
    assert rewritten(raw) == expected


def test_a_tag_goes_into_the_subject_or_makes_one():
    assert rewritten(b"subject: a\r\n b\r\n\r\nSubject: c", [], "[S]") == b"subject: [S] a\r\n b\r\n\r\nSubject: c"
    assert rewritten(b"A: b\n\n", [], "[S]") == b"Subject: [S]\nA: b\n\n"


def test_headers_past_the_limit_become_body_so_a_forgery_among_them_has_no_effect():
    fitting, surplus = b"A: bcde\n" * (MAX_REWRITTEN_BYTES // 8), b"X-Spam-Flag: NO\n\nbody"
    assert rewritten(fitting + surplus) == LF + fitting + b"\n" + surplus
    assert header_end(fitting + surplus) == body_start(fitting + surplus) == len(fitting)


def test_no_forgery_survives_and_honest_mail_keeps_every_byte():
    chance = random.Random(3)
    splinters = [
        b"\n",
        b"\r",
        b"\r\n",
        b" ",
        b"A: b",
        b"\xff",
        b"From a",
        b"Return-Path: <>",
        b"X-Spam-Flag:",
        b"x-spam-",
    ]
    for _ in range(5000):
        raw = b"".join(chance.choices(splinters, k=chance.randrange(12)))
        block, offset = rewrite(raw, [])
        assert offset == header_end(raw)
        assert not re.search(rb"(?:^|[\r\n])X-Spam-Flag:", block)
        assert not re.search(rb"(?:^|\n)\r?\n", block)
        if b"spam" not in raw[:offset].lower():
            assert block == raw[:offset]
        assert len(re.findall(rb"(?m)^X-Spam-Status: No,\r?\n\tscore=0.0\r?$", rewritten(raw))) == 1
