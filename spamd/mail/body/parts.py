"""Go through a message's parts in the order in which its reader meets them."""

from itertools import chain

from spamd.mail.body import files
from spamd.mail.body.html import add_html
from spamd.mail.body.page import Page
from spamd.mail.body.pdf import add_pdf
from spamd.mail.headers.parsing import message_head, without_surplus_headers
from spamd.mail.mime import MAX_DECODED_BYTES, Part, Tree, find_outside_base64
from spamd.mail.stopwatch import Stopwatch
from spamd.telemetry.faults import attempt

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_GTUBE = GTUBE.encode()
_GTUBE_STAR = GTUBE.index("*")
_MOST_NESTED_MESSAGES = 3


class BodyReader:
    __slots__ = ("_calendar_values", "_depth", "gtube", "page")

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.page = Page(stopwatch)
        self.gtube = False  # Whether decoding brought it to light.
        self._depth = 0
        self._calendar_values: set[bytes] = set()

    def read(self, tree: Tree) -> None:
        """Read what the client shows, then the files that the message leaves its reader to open."""
        inline: list[Part] = []
        attached: list[Part] = []
        unshown: list[Part] = []
        for part in tree.parts:
            if part.is_named_root:
                inline.insert(0, part)
            else:
                (attached if files.is_file(part) else inline if part.is_shown else unshown).append(part)
        stopwatch = self.page.stopwatch
        shown = inline if tree.is_complete else chain(inline, tree.loose_parts(stopwatch))
        for read, parts in (self._read_text, shown), (self._read_file, attached), (self._search, unshown):
            for part in stopwatch.within_time(parts) if parts else ():
                attempt(read, part, otherwise=None)

    def _read_text(self, part: Part) -> None:
        if part.overlong_head is not None and not self._depth:
            self._read_message(without_surplus_headers(part.raw[part.overlong_head : part.end]))
        elif part.content_type == b"text/html":
            add_html(self.page, part.as_text(self._decoded(part)))
        else:
            self.page.add_text(part.as_text(self._decoded(part)).decode(errors="replace"))

    def _read_file(self, part: Part) -> None:
        page = self.page
        match files.file_type(part):
            case "calendar":
                files.add_calendar(page, part.as_text(self._decoded(part)), self._calendar_values)
            case "page":
                files.add_web_page(page, part, self._decoded(part))
            case "pdf" if part.size <= MAX_DECODED_BYTES:
                add_pdf(page, self._decoded(part))
            case "word" if part.size <= MAX_DECODED_BYTES:
                files.add_word_file(page, self._decoded(part))
            case "message" if self._depth < _MOST_NESTED_MESSAGES:
                self._read_message(self._decoded(part))
            case _ if part.is_text and part.is_shown and (part.content_type == b"text/plain" or page.is_empty()):
                self._read_text(part)
            case _:
                self._search(part)

    def _read_message(self, raw: bytes) -> None:
        tree = Tree(raw, message_head(raw))
        self._depth += 1
        self.read(tree)
        self._depth -= 1

    def _search(self, part: Part) -> None:
        """Decode a text that is not read, for GTUBE's sake alone."""
        if part.encoding and part.is_text:
            self._decoded(part)

    def _decoded(self, part: Part) -> bytes:
        content = part.start_and_end()
        if part.encoding and has_gtube(content, 0):
            self.gtube = True
        return content


def has_gtube(content: bytes, start: int) -> bool:
    return find_outside_base64(content, _GTUBE, _GTUBE_STAR, start, len(content)) >= 0
