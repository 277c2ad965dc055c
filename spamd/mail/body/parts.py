"""The evidence in a message's body, which owes nothing to its other headers."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec

from spamd.mail.body.calendar import add_calendar
from spamd.mail.body.files import add_web_page, is_calendar, is_named_as_page, kind_of
from spamd.mail.body.html import add_html
from spamd.mail.body.page import MARKUP_BYTES, Page
from spamd.mail.body.pdf import add_pdf
from spamd.mail.mime import Part, Tree, find_outside_base64
from spamd.mail.parsed import Parsed
from spamd.mail.stopwatch import Stopwatch
from spamd.mail.text.folding import cut, fold, fold_lines, squeeze
from spamd.telemetry.faults import attempt

_LINKED_TEXT_BYTES = 3000  # Stored lessons took URLs from this much of the text.
BYTES_PER_LINK = 120
LINKS_BYTES = 800
BYTES_PER_ATTACHMENT = 120
ATTACHMENTS_BYTES = 500

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_GTUBE = GTUBE.encode()
_GTUBE_STAR = GTUBE.index("*")
# How much encoded text that is not read is decoded all the same, in search of GTUBE.
_SEARCHED_BYTES = 2 << 20
_URL = re.compile(rb"https?://[^ <>\"]+")
_BARE_URL = re.compile(rb"www\.(?<![\w/.@-]www\.)[^ <>\"]+")


class Body(msgspec.Struct, frozen=True, gc=False):
    """The bytes are folded UTF-8, each within its budget."""

    text: bytes
    links: bytes
    attachments: bytes
    markup: bytes
    gtube: bool
    anchors: list[tuple[str, str]]  # The target and visible text of the first links in HTML, unfolded.


def read_body(raw: bytes, parsed: Parsed) -> Body:
    tree, reader = parsed.tree, _Reader(parsed.stopwatch)
    reader.read(tree)
    page = reader.page
    text = attempt(page.folded_text, otherwise=b"")
    start = cut(text, _LINKED_TEXT_BYTES)
    urls = [url.decode().rstrip(".,;)") for url in _URL.findall(start) + _BARE_URL.findall(start)]
    return Body(
        text,
        _one_per_line(chain(map(_link, page.links), urls), BYTES_PER_LINK, LINKS_BYTES),
        _one_per_line(_part_labels(tree.parts), BYTES_PER_ATTACHMENT, ATTACHMENTS_BYTES),
        fold("".join(page.tags), MARKUP_BYTES) if page.tags else b"",
        reader.gtube or _has_gtube(raw, parsed.head.body_start),
        page.anchors,
    )


class _Reader:
    def __init__(self, stopwatch: Stopwatch) -> None:
        self.page = Page(stopwatch)
        self.gtube = False
        self._stopwatch = stopwatch
        self._searched = 0
        self._calendar_values: set[bytes] = set()

    def read(self, tree: Tree) -> None:
        """Read what the client shows, then the files that the message leaves its reader to open."""
        inline: list[Part] = []
        files: list[Part] = []
        unshown: list[Part] = []
        for part in tree.parts:
            is_file = part.is_attachment or not part.is_text or is_calendar(part) or is_named_as_page(part)
            (files if is_file else inline if part.is_shown else unshown).append(part)
        shown = inline if tree.is_complete else chain(inline, tree.loose_parts(self._stopwatch))
        for read, parts in (self._read_text, shown), (self._read_file, files), (self._search, unshown):
            for part in self._stopwatch.within_time(parts) if parts else ():
                attempt(read, part, otherwise=None)

    def _read_text(self, part: Part) -> None:
        utf8 = b"".join(map(part.as_text, self._decoded(part)))
        if part.content_type == b"text/html":
            add_html(self.page, utf8)
        else:
            self.page.add_text(utf8.decode(errors="replace"))

    def _read_file(self, part: Part) -> None:
        page, kind = self.page, kind_of(part)
        if kind == "calendar":
            add_calendar(page, b"".join(map(part.as_text, self._decoded(part))), self._calendar_values)
        elif kind == "page":
            add_web_page(page, part, self._decoded(part))
        elif kind == "pdf":
            add_pdf(page, b"".join(self._decoded(part)))
        elif part.is_text and part.is_shown and (part.content_type == b"text/plain" or page.is_empty()):
            self._read_text(part)
        else:
            self._search(part)

    def _search(self, part: Part) -> None:
        """Decode a text that is not read, for GTUBE's sake alone."""
        if part.encoding and part.is_text:
            pieces = self._decoded(part)
            while self._searched < _SEARCHED_BYTES and next(pieces, None) is not None:
                pass

    def _decoded(self, part: Part) -> Iterator[bytes]:
        for piece in part.pieces(self._stopwatch):
            if part.encoding:
                self._searched += len(piece)
                self.gtube = self.gtube or _has_gtube(piece, 0)
            yield piece


def _has_gtube(content: bytes, start: int) -> bool:
    return find_outside_base64(content, _GTUBE, _GTUBE_STAR, start, len(content)) >= 0


def _link(target: str) -> str:
    target = target.lstrip()[: 2 * BYTES_PER_LINK]
    # An inline image's bytes say nothing about where it leads.
    return target.partition(",")[0] if target.startswith("data:") else target


def _part_labels(parts: list[Part]) -> list[str]:
    """Named parts come first, so that junk parts cannot push them out. An unused alternative is no evidence."""
    named = [f"{part.content_type.decode()} {part.file_name}" for part in parts if part.file_name]
    unnamed = [part for part in parts if not part.file_name and (part.is_shown or not part.is_text)]
    return named + [part.content_type.decode() for part in unnamed]


def _one_per_line(items: Iterable[str], each: int, budget: int) -> bytes:
    lines: dict[str, None] = {}
    room = budget
    for item in items:
        line = (item if item.isprintable() else squeeze(item))[:each].strip()
        if line and line not in lines:
            lines[line] = None
            room -= len(line)
            if room <= 0:
                break
    return fold_lines("\n".join(lines), budget) if lines else b""
