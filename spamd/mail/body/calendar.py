"""What a mail client shows of an invitation (RFC 5545), however malformed it is."""

import re
from collections.abc import Iterator

from spamd.mail.body.html import add_html
from spamd.mail.body.page import Page

_PROPERTY = re.compile(
    rb"\n(?i:(summary|description|location|comment|x-alt-desc|url|attach|conference)(?=[;:])"
    rb"""(?>[^":\n]++|"[^"\n]*+"){0,100}+:([^\n]++)|(begin|end):valarm)"""
)
_END_BYTES = 1 << 20
_LINKS = (b"url", b"attach", b"conference")
_TAG = re.compile(rb"<(?:a|br|p|div|span|b|html)[\s/>]", re.I)
_ESCAPES = ((b"\\\\", b"\0"), (b"\\n", b"\n"), (b"\\N", b"\n"), (b"\\,", b","), (b"\\;", b";"), (b"\0", b"\\"))


def add_calendar(page: Page, utf8: bytes, seen: set[bytes]) -> None:
    """Values in `seen` are left out: an invitation often comes twice, and each repeat of an event says the same."""
    if len(utf8) > 2 * _END_BYTES:
        utf8 = utf8[:_END_BYTES] + utf8[-_END_BYTES:]
    for name, value in _properties(utf8, seen):
        if page.stopwatch.is_up():
            return
        if name in _LINKS:
            if b":" in value:  # Or else it is a file, in base64.
                page.links[value.decode(errors="replace")] = None
        elif _TAG.search(value):
            add_html(page, value)
        else:
            page.add_text(value.decode(errors="replace"))


def _properties(utf8: bytes, seen: set[bytes]) -> Iterator[tuple[bytes, bytes]]:
    unfolded = utf8.replace(b"\r\n", b"\n").replace(b"\n ", b"").replace(b"\n\t", b"")
    is_alarm = False
    for found in _PROPERTY.finditer(unfolded):
        name, value, alarm = found.groups(b"")
        if alarm:
            is_alarm = alarm.lower() == b"begin"
        if is_alarm or value in seen:
            value = b""
        seen.add(value)
        for escape, meaning in _ESCAPES if b"\\" in value else ():
            value = value.replace(escape, meaning)
        yield name.lower(), value
