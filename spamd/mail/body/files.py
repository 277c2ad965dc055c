"""What type an attached file is, and what a web page, a Word file or an invitation shows when it is opened."""

import binascii
import html
import io
import re
import zipfile
from contextlib import suppress
from typing import Literal

from spamd.mail.body.html import add_html
from spamd.mail.body.page import Page
from spamd.mail.mime import EMBEDDED_MESSAGES, Part
from spamd.mail.text.charsets import as_utf8

FileType = Literal["calendar", "page", "pdf", "word", "message", ""]

_SNIFFED_BYTES = 3000
_PAGE_TYPES = (b"text/html", b"image/svg+xml", b"application/xhtml+xml")
_PAGE_NAMES = (".htm", ".html", ".shtm", ".shtml", ".xht", ".xhtml", ".svg")
_CALENDAR_TYPES = (b"text/calendar", b"text/x-vcalendar", b"application/ics")
_WORD_NAMES = (".docx", ".docm", ".dotx", ".doc")
_CALENDAR = re.compile(rb"\W{0,100}+begin:vcalendar")
_PAGE = re.compile(rb"[^\w<]*+(?=<)(?s:.*?)<(?:!doctype\s++html|html|head|body|svg|script|meta|div|form|p|a|h1)[\s/>]")
_MESSAGE = re.compile(rb"(?>[!-9;-~]++:.*+\n|[ \t].*+\n)*?(?:from|received|return-path|mime-version):")

_OWN_CHARSET = re.compile(rb"""<(?:meta|\?xml)[^<>]{0,200}?(?:charset|encoding)\s*+=[\s"']*+([\w.:-]{1,40})""", re.I)
_BYTE_ORDER_MARKS = {b"\xff\xfe": b"utf-16le", b"\xfe\xff": b"utf-16be"}
# A browser follows these with no click: a refresh, or a script that sets the location.
_REDIRECT = re.compile(rb"""(?:location[\w.]{0,10}+\s*+[=(]|(?:url|URL)\s*+=)[\s"'`]*+(https?://[^\s"'`<>]++)""")

_READ_BYTES = 1 << 20  # Of the text inside a file.
_MOST_ZIP_MEMBERS = 2000
_WORD_TEXT = re.compile(r"<(?:\w++:)?(?:t(?:\s[^<>]*+)?>([^<]++)|(?:p|br|tab)[\s/>])")
_WORD_LINK = re.compile(r"""Target=["']((?:https?|mailto):[^"'<]++)""")

_PROPERTY = re.compile(
    rb"\n(?i:(summary|description|location|comment|x-alt-desc|url|attach|conference)(?=[;:])"
    rb"""((?>[^":\n]++|"[^"\n]*+"){0,100}+):([^\n]++)|(begin|end):valarm)"""
)
_QUOTED_PROPERTY = re.compile(rb"(?i:quoted-printable)(?>[^\n]*+(?<==)\n)*+[^\n]*+")
_CALENDAR_CHARSET = re.compile(rb"charset=([\w-]++)", re.I)
_CALENDAR_LINKS = (b"url", b"attach", b"conference")
_TAG = re.compile(rb"<(?:a|br|p|div|span|b|html)[\s/>]", re.I)
_ESCAPES = ((b"\\\\", b"\0"), (b"\\n", b"\n"), (b"\\N", b"\n"), (b"\\,", b","), (b"\\;", b";"), (b"\0", b"\\"))


def is_file(part: Part) -> bool:
    """Whether the reader has to open it, or the client shows it apart from the text."""
    if part.is_attachment or not part.is_text or part.content_type in _CALENDAR_TYPES:
        return True
    return bool(part.file_name) and _name(part).endswith((*_PAGE_NAMES, ".ics", ".eml"))


def file_type(part: Part) -> FileType:
    """By its first bytes, its name or its declared type, since a sender can lie about any two."""
    name, declared = _name(part), part.content_type
    start = part.content(_SNIFFED_BYTES).replace(b"\0", b"").lower()  # Without its NULs, UTF-16 reads as ASCII.
    if start.startswith(b"pk\3\4") and (name.endswith(_WORD_NAMES) or b"word" in declared or b"word/" in start):
        return "word"
    if declared in _CALENDAR_TYPES or name.endswith(".ics") or _CALENDAR.match(start):
        return "calendar"
    if name.endswith(_PAGE_NAMES) and not start.startswith(b"%pdf-"):
        return "page"
    if b"%pdf-" in start:
        return "pdf"
    if declared in EMBEDDED_MESSAGES or name.endswith(".eml") or (not part.is_text and _MESSAGE.match(start)):
        return "message"
    return "page" if declared in _PAGE_TYPES or _PAGE.match(start) else ""


def _name(part: Part) -> str:
    return part.file_name.lower().rstrip(". ")


def add_web_page(page: Page, part: Part, content: bytes) -> None:
    own = _OWN_CHARSET.search(content, 0, 1024)
    label = _BYTE_ORDER_MARKS.get(content[:2]) or (own[1] if own else b"")
    utf8 = as_utf8(content, label) if label else part.as_text(content)
    add_html(page, utf8)
    page.links.update((target.decode(errors="replace"), None) for target in _REDIRECT.findall(utf8, 0, _READ_BYTES))


def add_word_file(page: Page, content: bytes) -> None:
    if content.count(b"PK\1\2") > _MOST_ZIP_MEMBERS:
        return
    # zipfile raises all kinds of error on damage.
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in [each for each in archive.infolist() if re.search(r"document\d*\.xml", each.filename)][:4]:
            # Only these two can be inflated a little at a time, and Word knows no other.
            if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                with archive.open(member) as file:
                    xml = file.read(_READ_BYTES).decode(errors="replace")
                page.add_text(html.unescape("".join([text or " " for text in _WORD_TEXT.findall(xml)])))
                page.links.update((html.unescape(target), None) for target in _WORD_LINK.findall(xml))


def add_calendar(page: Page, utf8: bytes, seen: set[bytes]) -> None:
    """Values in `seen` are left out: an invitation often comes twice, and each repeat of an event says the same."""
    if len(utf8) > 2 * _READ_BYTES:
        utf8 = utf8[:_READ_BYTES] + utf8[-_READ_BYTES:]
    lines = _QUOTED_PROPERTY.sub(lambda found: found[0].replace(b"=\n", b""), utf8.replace(b"\r\n", b"\n"))
    is_alarm = False
    for name, parameters, value, alarm in _PROPERTY.findall(lines.replace(b"\n ", b"").replace(b"\n\t", b"")):
        if alarm:
            is_alarm = alarm.lower() == b"begin"
        elif not (is_alarm or value in seen or page.stopwatch.is_up()):
            seen.add(value)
            _add_property(page, name.lower(), _calendar_value(parameters, value))


def _calendar_value(parameters: bytes, value: bytes) -> bytes:
    if b"quoted-printable" in parameters.lower():
        charset = _CALENDAR_CHARSET.search(parameters)
        value = as_utf8(binascii.a2b_qp(value), charset[1] if charset else b"")
    for escape, meaning in _ESCAPES:
        value = value.replace(escape, meaning)
    return value


def _add_property(page: Page, name: bytes, value: bytes) -> None:
    if name in _CALENDAR_LINKS:
        if b":" in value:  # Or else it is a file, in base64.
            page.links[value.decode(errors="replace")] = None
    elif _TAG.search(value):
        add_html(page, value)
    else:
        page.add_text(value.decode(errors="replace"))
