"""Nothing in a body may keep a worker busy, or push the pitch out. benchmarks/hostile.py times these."""

import random

import pytest

from spamd.mail import stopwatch
from spamd.mail.html import slices
from spamd.mail.reading import read
from tests.mail.clock import count_steps
from tests.mail.hostile import BASE64, PAGES, PARTS, nested
from tests.mail.messages import HEADERS, html, html_part, multipart, part, plain

PITCH = '<p>cheap <a href="https://example.org/buy">pills</a></p>'
FOUND = (b"cheap pills", b"https://example.org/buy")


def found(raw):
    reading = read(raw)
    return reading.text, reading.links


@pytest.fixture
def parsed(monkeypatch):
    """All that the parser is given."""
    sources, parse = [], slices.LexborHTMLParser
    monkeypatch.setattr(slices, "LexborHTMLParser", lambda html, **how: sources.append(html) or parse(html, **how))
    return sources


@pytest.mark.parametrize("kind", PAGES)
def test_the_pitch_is_read_amid_costly_html_which_is_parsed_in_small_slices(kind, parsed, monkeypatch):
    count_steps(monkeypatch, seconds_each=0.001)
    padding = PAGES[kind](100_000)
    assert found(html(padding + PITCH + padding)) == FOUND
    assert max(map(len, parsed)) < 1.3 * slices.LAST_SLICE_BYTES
    assert max(source.count(b"<") for source in parsed) < 1.1 * slices.SLICE_TAGS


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


def test_with_no_time_left_the_end_is_skimmed_and_that_is_evidence(monkeypatch, parsed):
    monkeypatch.setattr(stopwatch.Stopwatch, "is_past", lambda *_: True)
    page = f"<style>p{{top:0}}</style><i hidden>agenda</i><!-- agenda -->{PITCH.replace('ea', '<b>&#101;</b>a')}"
    raw = HEADERS + multipart("mixed", part("agenda"), html_part("<div>\n" * 100_000 + page))
    assert (found(raw), read(raw).markup, parsed) == (FOUND, b"<too costly to read>", [])


def test_text_is_read_once_at_whichever_step_the_time_runs_out(monkeypatch):
    raw = HEADERS + multipart("mixed", part("buy"), html_part("<wbr>" * 3000 + PITCH + "<wbr>" * 3000))
    for steps in range(8, 40):
        count_steps(monkeypatch, seconds_each=stopwatch.CAREFUL / steps)
        assert found(raw) == (b"buy cheap pills", FOUND[1])


def test_skimming_cuts_no_character_in_two(monkeypatch):
    monkeypatch.setattr(stopwatch.Stopwatch, "is_past", lambda _, seconds: seconds == stopwatch.CAREFUL)
    assert found(html("\u200b" * 200_000 + PITCH)) == FOUND


def test_where_a_page_is_cut_changes_nothing(monkeypatch):
    bits = ["<div>", "</div>", "<p class=a>", "</p>", "<span hidden>", "</span>", "<br>", " ", "wörd", "caf&eacute;"]
    bits += ["<!-- <p>no -->", "<script>a<b</script>", "<q title='<>'>", "</q>", "<div style='font-size:0'>", "1 < 2"]
    bits += ["<table><tr><td style='font-size:9pt'>in</td></tr></table>", "<img src=a.gif>", "<title><p></title>"]
    chance = random.Random(3)
    pages = [html("".join(chance.choices(bits, k=60)) + "<style>.a{display:none}</style>") for _ in range(300)]
    whole = [read(page) for page in pages]
    monkeypatch.setattr(slices, "SLICE_BYTES", 70)
    monkeypatch.setattr(slices, "LAST_SLICE_BYTES", 70)
    assert [read(page) for page in pages] == whole


def test_a_late_body_tag_paints_what_stands_before_it():
    assert found(html(f"<font color=white>{PITCH}{' ' * 90_000}<body bgcolor=black>")) == FOUND
