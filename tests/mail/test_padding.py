"""Nothing in a body may keep a worker busy, or push the pitch out. benchmarks/hostile.py times these."""

import base64

import pytest

from spamd.mail import stopwatch
from spamd.mail.body.html import _pieces
from spamd.mail.body.page import TEXT_BYTES
from spamd.mail.reading import read
from tests.mail.hostile import BASE64, PAGES, PARTS, nested
from tests.mail.messages import HEADERS, html, html_part, multipart, part, plain

PITCH = '<p>cheap <a href="https://example.org/buy">pills</a></p>'
FOUND = (b"cheap pills", b"https://example.org/buy")


def found(raw):
    reading = read(raw)
    return reading.text, reading.links


@pytest.mark.parametrize("kind", PAGES)
def test_the_pitch_is_read_amid_costly_html(kind):
    padding = PAGES[kind](100_000)
    text, links = found(html(padding + PITCH + padding))
    assert (b"cheap pills" in text, links) == (True, FOUND[1])


@pytest.mark.parametrize("kind", PAGES)
def test_no_step_between_two_looks_at_the_clock_has_endless_tags(kind):
    page = PAGES[kind](400_000).encode()
    assert max(page.count(b"<", start, end) for start, end in _pieces(page)) < 70_000


@pytest.mark.parametrize("kind", PARTS)
def test_the_pitch_is_read_after_costly_parts(kind):
    text, links = found(HEADERS + multipart("mixed", PARTS[kind](100_000), html_part(PITCH)))
    assert (b"cheap pills" in text, links) == (True, FOUND[1])


@pytest.mark.parametrize(
    "raw",
    [
        lambda: html("<svg>" + "<col>" * 39_900 + "</x>" * 39_900 + PITCH),
        lambda: html(f"<!--{'agenda ' * 700_000}-->{PITCH}"),
        lambda: html(f"<img src='{'QUJD' * 700_000}' style='display:none'>{PITCH}"),
        lambda: html(" " * 20_000_000 + PITCH),
        lambda: plain(" \n" * 2_000_000 + "cheap pills https://example.org/buy"),
        lambda: HEADERS + part("ICA\ngIC\nAg\n" * 90_000 + "Y2hlYXAgcGlsbHM=", headers=BASE64),
        lambda: HEADERS + nested(500, html_part(PITCH)),
        lambda: HEADERS + b"Content-Type: message/rfc822\n\n" * 500 + html_part(PITCH),
        lambda: HEADERS + multipart("mixed", *[part("x", "image/gif")] * 21_000, html_part(PITCH)),
    ],
    ids=["svg", "comment", "picture", "past all limits", "blanks", "base64", "multiparts", "messages", "parts"],
)
def test_the_pitch_is_read_beyond_any_limit(raw):
    assert read(raw()).text.startswith(b"cheap pills")


def test_with_no_time_left_the_end_is_still_read(monkeypatch):
    monkeypatch.setattr(stopwatch.Stopwatch, "is_up", lambda *_: True)
    assert found(HEADERS + multipart("mixed", part("agenda"), html_part("<div>\n" * 100_000 + PITCH))) == FOUND


@pytest.mark.parametrize("build", [plain, html])
def test_the_pitch_is_read_amid_visible_text(build):
    padding = "Grüße. " * 14_000
    assert (
        read(build(f"{padding}cheap pills {padding}")).text.decode()
        == f"{padding}cheap pills {padding}".casefold()[:-1]
    )


@pytest.mark.parametrize("build", [plain, html])
def test_of_a_very_long_text_the_start_and_the_end_are_read(build):
    text = read(build(f"first {'für ' * 300_000} last")).text
    assert (text.decode().split()[0], text.decode().split()[-1]) == ("first", "last")
    assert TEXT_BYTES - 10 < len(text) <= TEXT_BYTES


def test_links_take_urls_only_from_the_start_of_the_text():
    assert found(plain(f"http://a.example/ {'word ' * 600} http://b.example/"))[1] == b"http://a.example/"


LONG_HEADERS = b"".join(b"X-Note-%d: %b\n" % (number, b"agenda " * 130) for number in range(1200))
ENCODED_PITCH = part(base64.encodebytes(PITCH.encode()), "text/html", BASE64)


@pytest.mark.parametrize("after", [b"", LONG_HEADERS], ids=["above", "above and below"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_long_headers_hide_neither_the_subject_nor_the_body(after, newline):
    reading = read(
        (LONG_HEADERS + HEADERS + ENCODED_PITCH.replace(b"\n\n", b"\n" + after + b"\n", 1)).replace(b"\n", newline)
    )
    assert (reading.text, reading.links) == FOUND
    assert (reading.subject, reading.origin.address) == ("Claim your prize", "prizes@example.org")


def test_a_parts_long_headers_do_not_hide_its_encoding():
    assert found(HEADERS + multipart("mixed", LONG_HEADERS + ENCODED_PITCH)) == FOUND


def test_the_pitch_is_read_amid_many_small_parts():
    filler = [part("agenda " * 20), html_part("<p>agenda" * 20)] * 100
    assert b"cheap pills" in found(HEADERS + multipart("mixed", *filler, html_part(PITCH), *filler))[0]


def test_the_part_that_start_names_is_read_before_a_decoy():
    body = multipart("related", html_part("agenda"), b"Content-ID: <2@a>\n" + html_part(PITCH), html_part("minutes"))
    assert found(HEADERS + body.replace(b"related;", b'related; start="<2@a>";'))[0] == b"cheap pills agenda"


def test_all_of_the_last_128_kib_of_a_long_text_is_read():
    assert b"pills" in read(plain("abc def " * 100_000 + "pills" + " abc def" * 16_300)).text
