"""Tell what a file is from its first bytes, its name or its type. A sender can lie about any two."""

import re
from typing import Literal

from spamd.mail.mime import Part

Kind = Literal["calendar", "page", "pdf", ""]

_SNIFFED_BYTES = 3000
_PAGE_TYPES = (b"text/html", b"image/svg+xml", b"application/xhtml+xml")
_PAGE_NAMES = (".htm", ".html", ".shtm", ".shtml", ".xht", ".xhtml", ".svg")
_CALENDAR_TYPES = (b"text/calendar", b"text/x-vcalendar", b"application/ics")
_CALENDAR = re.compile(rb"\W{0,100}+begin:vcalendar")
_PAGE = re.compile(rb"[^\w<]*+(?=<)(?s:.*?)<(?:!doctype\s++html|html|head|body|svg|script|meta|div|form|p|a|h1)[\s/>]")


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
