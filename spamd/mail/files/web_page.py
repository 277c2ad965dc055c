"""An attached HTML or SVG file, which is opened in a browser."""

import re
from collections.abc import Iterator
from itertools import chain

from spamd.mail.charsets import as_utf8
from spamd.mail.html import add_html
from spamd.mail.mime import Part
from spamd.mail.page import Page

_OWN_CHARSET = re.compile(rb"""<(?:meta|\?xml)[^<>]{0,200}?(?:charset|encoding)\s*+=[\s"']*+([\w.:-]{1,40})""", re.I)
_BYTE_ORDER_MARKS = {b"\xff\xfe": b"utf-16le", b"\xfe\xff": b"utf-16be"}
_PRESCAN_BYTES = 1024
# A browser follows these with no click: a refresh, or a script that sets the location.
_REDIRECT = re.compile(rb"""(?:location[\w.]{0,10}+\s*+[=(]|(?:url|URL)\s*+=)[\s"'`]*+(https?://[^\s"'`<>]++)""")
_SEARCHED_BYTES = 1 << 18


def add_web_page(page: Page, part: Part, pieces: Iterator[bytes]) -> None:
    first = next(pieces)
    own = _OWN_CHARSET.search(first, 0, _PRESCAN_BYTES)
    label = _BYTE_ORDER_MARKS.get(first[:2]) or (own[1] if own else b"")
    html = b"".join([as_utf8(piece, label) if label else part.as_text(piece) for piece in chain([first], pieces)])
    add_html(page, html)
    page.links.update((target.decode(errors="replace"), None) for target in _REDIRECT.findall(html, 0, _SEARCHED_BYTES))
