"""Undo what delivery and storage do to a message, so that every copy of it reads the same."""

import re

from spamd.mail.headers import BLANK_LINE, BOM
from spamd.mail.ignored import IGNORED, header_label

MAX_HEADER_BYTES = 1 << 20

# Postfix breaks a line at 998 bytes. Dot-stuffing makes the piece one shorter, and mbox quoting one longer.
_SHORTEST_PIECE, _LONGEST_PIECE = 997, 999
# A header value shorter than this cannot have been broken.
SHORT_LINE = 900
_VALUE_BYTES = 16384
# Looking for a number in bytes is many times quicker than looking for bytes.
_LF, _CR = b"\n\r"
_LEAD_IN = re.compile(rb"(?:%b)?\s*+(?:>?From (?![ \t]*+:).*+\n(?=[!-9;-~]++:))?" % BOM)
_NAME = rb"[!-9;-~]++[ \t]*+:"
# The first line that is neither a header nor its continuation takes all the rest with it.
_HEADER_START = re.compile(rb"\n(?![ \t])(?:(%b)|(?s:.*))" % _NAME)
_FIRST_HEADER_START = re.compile(rb"%b|(?=[ \t])" % _NAME)
_LATER_HEADER_START = re.compile(rb"\n(%b)" % _NAME)
_FOLD = re.compile(rb"\n[ \t]")
_QUOTED_FROM = re.compile(rb"From (?<=>From )")
_ESSENTIAL_HEADER = re.compile(rb"\n(?:from|subject|content-type|content-transfer-encoding):", re.I)


class Head:
    """The headers of a message or part that lies in `raw[start:end]`, and where its body begins."""

    __slots__ = ("body_start", "first", "names", "searched_bytes", "values")

    def __init__(self, raw: bytes, start: int, end: int) -> None:
        limit = min(end, start + MAX_HEADER_BYTES)
        pieces, stop = [], start
        if first := _FIRST_HEADER_START.match(raw, start, limit):
            pieces = [first[0], *_HEADER_START.split(memoryview(raw)[first.end() : limit])]
            if pieces[-2] is None:
                del pieces[-2:]
            # Splitting took one line feed from each header.
            stop = min(limit, start + sum(map(len, pieces)) + len(pieces) // 2)
        self.searched_bytes = stop - start
        self.body_start = stop
        if stop == limit < end:
            if blank := BLANK_LINE.search(raw, stop - 2, min(end, stop + 8 * MAX_HEADER_BYTES)):
                self.body_start = blank.end()
        elif raw.startswith((b"\n", b"\r\n"), stop, end):
            self.body_start = raw.index(b"\n", stop) + 1
        else:
            # Clients read on past a malformed line. If no header that matters follows, the blank line was forgotten.
            blank = BLANK_LINE.search(raw, stop, limit)
            self.searched_bytes = (blank.start() if blank else limit) - start
            if blank and _ESSENTIAL_HEADER.search(raw, stop, blank.start()):
                pieces += _LATER_HEADER_START.split(raw[stop : blank.start()])[1:]
                self.body_start = blank.end()
        # From the bottom up, so that `first` keeps the top one of each name. Values stay raw: most go unread.
        self.names = list(map(header_label, pieces[-2::-2]))
        self.values: list[bytes] = pieces[:0:-2]
        self.first = dict(zip(self.names, self.values, strict=True))
        self.first.pop(IGNORED, None)

    def value(self, name: bytes) -> bytes:
        """Return the first header of that lower-case name, unfolded and trimmed."""
        value = self.first.get(name)
        return unfolded(name, value)[:_VALUE_BYTES] if value else b""


def unfolded(name: bytes, value: bytes) -> bytes:
    if len(value) >= SHORT_LINE:
        value = _original_lines(name + b":" + value)[len(name) + 1 :]
    value = value.strip()
    if _LF in value or _CR in value:
        return _FOLD.sub(b" ", value.replace(b"\r", b"")).partition(b"\n")[0]
    return value


def message_head(raw: bytes) -> Head:
    """Read a message's headers, past a byte-order mark, blank lines and an mbox `From ` line."""
    lead_in = _LEAD_IN.match(raw, 0, MAX_HEADER_BYTES)
    return Head(raw, lead_in.end() if lead_in else 0, len(raw))


def original_text(encoded: bytes) -> bytes:
    """Return part of a body with LF line endings, long lines rejoined and no mbox quoting."""
    text = _original_lines(encoded)
    if _QUOTED_FROM.search(text):
        return re.sub(rb"\n>++From ", b"\nFrom ", b"\n" + text)[1:]
    return text


def _original_lines(lines: bytes) -> bytes:
    lines = lines.replace(b"\r", b"")
    pieces = []
    kept = line = 0
    last_start = len(lines) - _SHORTEST_PIECE
    while line < last_start:
        # Leap over all the short lines in reach at once.
        leap = lines.rfind(b"\n", line, line + _SHORTEST_PIECE)
        if leap < 0:
            leap = lines.find(b"\n", line)
            if leap < 0:
                break
            if leap - line <= _LONGEST_PIECE and lines.startswith(b"\n ", leap):
                pieces.append(lines[kept:leap])
                kept = leap + 2
        line = leap + 1
    return b"".join([*pieces, lines[kept:]]) if pieces else lines
