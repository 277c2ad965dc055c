"""The parts of a message, and which of them a mail client shows.

Parts are found by offset, and nothing is decoded until it is wanted.
"""

import re
from collections.abc import Iterator

import msgspec

from spamd.mail.decoding import Converter, decode_parameter, decode_transfer, original_text
from spamd.mail.headers.parsing import Head
from spamd.mail.stopwatch import Stopwatch
from spamd.mail.text.charsets import as_utf8
from spamd.telemetry.faults import attempt

MAX_DEPTH = 40
MAX_PARTS = 20_000
MAX_FILE_NAMES = 200
# Nested parts are searched once per level, so the limit is on all the searching together.
MAX_SEARCHED_BYTES = 128 << 20
# What other work costs, in bytes of searching.
_HEADER_BYTE_COST = 128
_BOUNDARY_COST = 800
_PART_COST = MAX_SEARCHED_BYTES // MAX_PARTS

_CONTENT_TYPE = re.compile(rb"[\s\"]*+([\w.+-]{1,40})\s*+/\s*+([\w.+-]{1,80})")
_BOUNDARY = re.compile(rb"""boundary(?:\*0?)?\s*+=\s*+(?:"([^"]{1,200})"|"?(?:[\w-]*+'\w*+')?([^\s;"]{1,200}))""", re.I)
_CHARSET = re.compile(rb"charset\s*+=[\s\"']*+([\w.:-]{1,40})", re.I)
_REST_OF_BOUNDARY_LINE = re.compile(rb"(--)?[ \t\r]{0,1000}+(?:\n|\Z)")
_ENCODING = re.compile(rb"base64|quoted-printable")
_START = re.compile(rb"""(?<![\w-])start\s*+=[\s"<]*+([^\s"<>;]++)""", re.I)
_NOT_BLANK = re.compile(rb"\S")
_DELETE_SPACE = re.compile(rb"delsp\s*+=[\s\"]*+yes", re.I)
EMBEDDED_MESSAGES = (b"message/rfc822", b"message/global")

# After a boundary or a blank line, headers that name no type but text, and then a body that is not blank.
_LOOSE_PART = re.compile(
    rb"\n(?:--[^\n]*+|\r?(?=\n[\w-]++:))\n"
    rb"((?>(?!(?i:content-type\s*+:\s*+(?!text/)))[\w \t][^\n]*+\n){0,20}+)\r?\n\s*+(?!--)(?=\S)"
)

_WINDOW_BYTES = 1 << 14
_LOOSE_WINDOW_BYTES = 1 << 17
_LONGEST_BOUNDARY_LINE = 250
MAX_DECODED_BYTES = 8 << 20
_END_BYTES = 1 << 17


class Part(msgspec.Struct):
    """A leaf of the MIME tree, whose body is `raw[start:end]`."""

    raw: bytes
    start: int
    end: int
    content_type: bytes
    parameters: bytes
    encoding: bytes  # Empty unless the body needs decoding.
    file_name: str = ""
    is_attachment: bool = False
    is_shown: bool = True  # False for an alternative that the client passes over.
    is_named_root: bool = False  # Not shown by a client that ignores start=, but shown by one that obeys it.
    overlong_head: int | None = None  # Where its headers start, if they were too long to parse.
    disposition: bytes | None = None  # None unless the part may have a name.
    decoded: bytes | None = None  # Its whole content, once that was read. The fingerprint needs it too.

    @property
    def is_text(self) -> bool:
        return self.content_type[:5] == b"text/"

    @property
    def charset(self) -> bytes:
        declared = _CHARSET.search(self.parameters)
        return declared[1] if declared else b""

    @property
    def size(self) -> int:
        return self.end - self.start

    def name(self, convert: Converter) -> str:
        if self.disposition is None:
            return ""
        name = decode_parameter(self.disposition[:2000], b"filename", convert)
        return name or decode_parameter(self.parameters[:2000], b"name", convert)

    def content(self, max_bytes: int) -> bytes:
        """Undo the transfer encoding of the body's first `max_bytes`."""
        if self.decoded is not None and max_bytes >= self.size:
            return self.decoded
        encoded = self.raw[self.start : min(self.end, self.start + max_bytes)]
        return decode_transfer(original_text(encoded), self.encoding)

    def start_and_end(self) -> bytes:
        """Undo the transfer encoding of all of the body, or past `MAX_DECODED_BYTES` of its two ends."""
        if self.size <= MAX_DECODED_BYTES:
            self.decoded = self.content(MAX_DECODED_BYTES)
            return self.decoded
        line = self.raw.find(b"\n", self.end - _END_BYTES, self.end - _END_BYTES // 2) + 1 or self.end - _END_BYTES
        end = decode_transfer(original_text(self.raw[line : self.end]), self.encoding)
        return self.content(MAX_DECODED_BYTES - _END_BYTES) + end

    def as_text(self, content: bytes) -> bytes:
        """Return UTF-8, which may be damaged."""
        text = as_utf8(content, self.charset)
        # RFC 3676: with delsp=yes, a line may break in the middle of a word.
        return text.replace(b" \r\n", b"").replace(b" \n", b"") if _DELETE_SPACE.search(self.parameters) else text


class Tree:
    """A message's leaves, in order. `is_complete` is false if a limit left some of them out."""

    __slots__ = ("_allowance", "_file_names", "_opens_messages", "_raw", "_unread", "is_complete", "parts")

    def __init__(self, raw: bytes, head: Head, *, opens_messages: bool = True) -> None:
        self._raw, self._opens_messages = raw, opens_messages
        self._allowance = MAX_SEARCHED_BYTES
        self._file_names = 0
        self._unread = len(raw)
        self.is_complete = True
        parts = attempt(self._leaves, head, len(raw), b"text/plain", 0, otherwise=None)
        if parts is None:
            self._leave_out(0)
        self.parts = parts or []

    def loose_parts(self, stopwatch: Stopwatch) -> Iterator[Part]:
        """Yield whatever looks like a text part from where a limit was first met, with no regard for structure."""
        raw, position = self._raw, max(0, self._unread - _LONGEST_BOUNDARY_LINE)
        while position < len(raw):
            if stopwatch.is_up():
                position = max(position, len(raw) - _LOOSE_WINDOW_BYTES)
            found = _LOOSE_PART.search(raw, position, position + _LOOSE_WINDOW_BYTES)
            if found is None:
                position += _LOOSE_WINDOW_BYTES - _WINDOW_BYTES
            elif found.end() <= self._unread:
                position = found.start() + 1
            else:
                position = find_outside_base64(raw, b"\n--", 1, found.end(), len(raw)) % (len(raw) + 1)
                head = Head(raw, found.start(1), found.end())
                content_type = b"text/html" if b"html" in head.value(b"content-type").lower() else b"text/plain"
                yield _part(raw, head, position, content_type, head.value(b"content-type"))

    def _leave_out(self, start: int) -> None:
        self.is_complete = False
        self._unread = min(self._unread, start)

    def _leaves(self, head: Head, end: int, default_type: bytes, depth: int) -> list[Part]:
        parameters = head.value(b"content-type")
        declared = _CONTENT_TYPE.match(parameters)
        content_type = b"/".join(declared.groups()).lower() if declared else default_type
        if content_type.startswith(b"multipart/"):
            spans = self._split(parameters, head.body_start, end)
            if spans:
                return self._children(content_type, spans, depth + 1, parameters)
            # Clients show a multipart whose boundary never appears.
            content_type = b"text/plain"
        part = _part(self._raw, head, end, content_type, parameters)
        if content_type in EMBEDDED_MESSAGES and not part.encoding and self._opens_messages:
            return self._children(content_type, [(head.body_start, end)], depth + 1, parameters)
        part.overlong_head = head.overlong_from
        disposition = head.value(b"content-disposition")
        part.is_attachment = disposition[:10].lower() == b"attachment"
        if (parameters + disposition).lower().find(b"name") >= 0 and self._file_names < MAX_FILE_NAMES:
            self._file_names += 1
            part.disposition = disposition
            part.file_name = part.name(as_utf8)
        return [part]

    def _children(self, content_type: bytes, spans: list[tuple[int, int]], depth: int, parameters: bytes) -> list[Part]:
        root = _START.search(parameters) if content_type == b"multipart/related" else None
        default_type = EMBEDDED_MESSAGES[0] if content_type == b"multipart/digest" else b"text/plain"
        children: list[list[Part]] = []
        for start, end in spans:
            if depth > MAX_DEPTH or self._allowance <= 0:
                self._leave_out(start)
                break
            head = Head(self._raw, start, end)
            self._allowance -= max(_PART_COST, _HEADER_BYTE_COST * head.searched_bytes)
            children.append(self._leaves(head, end, default_type, depth))
            if root and len(children) > 1 and head.value(b"content-id").strip(b"<>") == root[1]:
                for part in children[-1]:
                    part.is_named_root = part.is_named_root or (part.is_shown and part.is_text)
        if content_type in (b"multipart/alternative", b"multipart/related") and children:
            _show_one(children, prefer_last=content_type == b"multipart/alternative")
        return [part for child in children for part in child]

    def _split(self, parameters: bytes, start: int, end: int) -> list[tuple[int, int]]:
        boundary = _BOUNDARY.search(parameters)
        if boundary is None:
            return []
        raw, delimiter = self._raw, b"\n--" + (boundary[1] or boundary[2]).rstrip()
        spans: list[tuple[int, int]] = []
        opened = None
        position = max(0, start - 1)
        self._allowance -= end - start
        while (found := find_outside_base64(raw, delimiter, 1, position, end)) >= 0:
            self._allowance -= _BOUNDARY_COST
            if self._allowance < -MAX_SEARCHED_BYTES or len(spans) > MAX_PARTS:
                self._leave_out(found)
                break
            position = found + len(delimiter)
            line = _REST_OF_BOUNDARY_LINE.match(raw, position, end)
            if line is None or (line[1] and opened is None):
                continue
            if opened is not None and _NOT_BLANK.search(raw, opened, found):
                spans.append((opened, found))
            if line[1]:
                return spans or [(found, found)]
            opened = line.end()
        return spans if opened is None else [*spans, (opened, end)]


def _part(raw: bytes, head: Head, end: int, content_type: bytes, parameters: bytes) -> Part:
    encoding = _ENCODING.search(head.value(b"content-transfer-encoding").lower())
    return Part(raw, head.body_start, end, content_type, parameters, encoding[0] if encoding else b"")


def _show_one(children: list[list[Part]], *, prefer_last: bool) -> None:
    """Hide all but the richest alternative, or all but the root of a related group."""
    chosen = max(reversed(children), key=_richness) if prefer_last else next(filter(_richness, children), None)
    for child in children:
        if child is not chosen:
            for part in child:
                part.is_shown = False


def _richness(parts: list[Part]) -> int:
    types = {part.content_type for part in parts if part.is_shown}
    return 2 if b"text/html" in types else b"text/plain" in types


def find_outside_base64(raw: bytes, needle: bytes, mark: int, start: int, end: int) -> int:
    """`raw.find`, where `needle[mark]` is a byte that base64 never holds. Seeking one byte is ten times quicker."""
    while (marked := raw.find(needle[mark], start + mark, end)) >= 0:
        start = marked - mark
        found = raw.find(needle, start, min(end, start + _WINDOW_BYTES + len(needle)))
        if found >= 0:
            return found
        start += _WINDOW_BYTES
    return -1
