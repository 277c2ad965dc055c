"""Attached files: what kind each is, and the web pages among them. A sender can lie about a name or a type."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Literal

from spamd.mail.body.html import add_html
from spamd.mail.body.page import Page
from spamd.mail.mime import Part
from spamd.mail.text.charsets import as_utf8

Kind = Literal["calendar", "page", "pdf", ""]

_SNIFFED_BYTES = 3000
_PAGE_TYPES = (b"text/html", b"image/svg+xml", b"application/xhtml+xml")
_PAGE_NAMES = (".htm", ".html", ".shtm", ".shtml", ".xht", ".xhtml", ".svg")
_CALENDAR_TYPES = (b"text/calendar", b"text/x-vcalendar", b"application/ics")
_CALENDAR = re.compile(rb"\W{0,100}+begin:vcalendar")
_PAGE = re.compile(rb"[^\w<]*+(?=<)(?s:.*?)<(?:!doctype\s++html|html|head|body|svg|script|meta|div|form|p|a|h1)[\s/>]")

_OWN_CHARSET = re.compile(rb"""<(?:meta|\?xml)[^<>]{0,200}?(?:charset|encoding)\s*+=[\s"']*+([\w.:-]{1,40})""", re.I)
_BYTE_ORDER_MARKS = {b"\xff\xfe": b"utf-16le", b"\xfe\xff": b"utf-16be"}
_PRESCAN_BYTES = 1024
# A browser follows these with no click: a refresh, or a script that sets the location.
_REDIRECT = re.compile(rb"""(?:location[\w.]{0,10}+\s*+[=(]|(?:url|URL)\s*+=)[\s"'`]*+(https?://[^\s"'`<>]++)""")
_SEARCHED_BYTES = 1 << 18


def is_calendar(part: Part) -> bool:
    return part.content_type in _CALENDAR_TYPES or part.file_name.lower().endswith(".ics")


def is_named_as_page(part: Part) -> bool:
    return part.file_name.lower().rstrip(". ").endswith(_PAGE_NAMES)


def kind_of(part: Part) -> Kind:
    start = part.content(_SNIFFED_BYTES).replace(b"\0", b"").lower()  # Without its NULs, UTF-16 reads as ASCII.
    if is_calendar(part) or _CALENDAR.match(start):
        return "calendar"
    if is_named_as_page(part) and not start.startswith(b"%pdf-"):
        return "page"
    if b"%pdf-" in start:
        return "pdf"
    return "page" if part.content_type in _PAGE_TYPES or _PAGE.match(start) else ""


def add_web_page(page: Page, part: Part, pieces: Iterator[bytes]) -> None:
    first = next(pieces)
    own = _OWN_CHARSET.search(first, 0, _PRESCAN_BYTES)
    label = _BYTE_ORDER_MARKS.get(first[:2]) or (own[1] if own else b"")
    html = b"".join([as_utf8(piece, label) if label else part.as_text(piece) for piece in chain([first], pieces)])
    add_html(page, html)
    page.links.update((target.decode(errors="replace"), None) for target in _REDIRECT.findall(html, 0, _SEARCHED_BYTES))
