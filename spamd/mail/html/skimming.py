"""Text and links from HTML that there is no time left to parse. Only the plainest ways of hiding are seen through."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser

from spamd.mail.html.slices import UNSHOWN_TEXT_TAGS
from spamd.mail.html.tags import BLOCKS
from spamd.mail.stopwatch import LAST, Stopwatch

_WINDOW_BYTES = 1 << 17
_MOST_LINKS = 20
_UNSHOWN = re.compile(
    rb"<(?:!--(?s:.*?)(?:-->|\Z)|(%b)\b[^<]*+" % UNSHOWN_TEXT_TAGS
    + rb"|(?=[^<>]{8})[^<>]{1,200}?(?:\shidden\b|display\s*+:\s*+none|font-size\s*+:\s*+0(?![.\d]))[^<]*+)",
    re.I,
)
_REST_OF_CHARACTER = re.compile(rb"[\x80-\xbf]{1,3}")
_TEXT = re.compile(rb">\s*+[^<]")
_BRACKETS = ((b"<!--", b"-->"), (b"<style", b"</style"), (b"<script", b"</script"), (b"<", b">"))
_TARGET = re.compile(rb"""href\s*+=[\s"']*+([^\s"'<>]++)""", re.I)
_TAGS = re.compile(rb"(<(?:[a-zA-Z/!?][^>]*+>?|\Z)(?><[a-zA-Z/!?][^>]*+>?)*+)")
_BLOCK = re.compile(rb"</?(?:%b)\b" % "|".join(sorted(BLOCKS)).encode(), re.I)


def skim(html: bytes, start: int, stopwatch: Stopwatch) -> Iterator[tuple[str, list[str]]]:
    """Yield a little at a time. When the time is up, go straight to the end."""
    lower = html.lower()
    while start < len(html):
        if start < len(html) - _WINDOW_BYTES and stopwatch.is_past(LAST):
            start = _character_start(html, len(html) - _WINDOW_BYTES)
            start = max(start, html.find(b"<", start))
        window = html[start : _character_start(html, start + _WINDOW_BYTES)]
        if _TEXT.search(b">" + window):
            yield _skimmed(window)
        start = _past_open_token(lower, start, start + len(window))


def _character_start(html: bytes, near: int) -> int:
    rest = _REST_OF_CHARACTER.match(html, near)
    return rest.end() if rest else near


def _past_open_token(html: bytes, start: int, end: int) -> int:
    for opening, closing in _BRACKETS:
        if html.rfind(opening, start, end) > html.rfind(closing, start, end):
            closed = html.find(closing, end - len(closing) + 1)
            if closed >= 0:
                return html.find(b">", closed) + 1 or len(html)
    return end


def _skimmed(html: bytes) -> tuple[str, list[str]]:
    html = _UNSHOWN.sub(b"", html)
    pieces = _TAGS.split(html)
    gaps = {tags: b" " if _BLOCK.search(tags, 0, 200) else b"" for tags in set(pieces[1::2])}
    pieces[1::2] = map(gaps.__getitem__, pieces[1::2])
    text = LexborHTMLParser(b"<textarea>" + b"".join(pieces).replace(b"<", b"&lt;")).text()
    return text, [target.decode(errors="replace") for target in _TARGET.findall(html)[:_MOST_LINKS]]
