"""Undo what delivery and storage do to a message, so that every copy of it reads the same."""

import re

from spamd.mail.headers import BLANK_LINE, BOM

MAX_HEADER_BYTES = 1 << 20

# Postfix breaks a line at 998 bytes. Dot-stuffing makes the piece one shorter, and mbox quoting one longer.
_SHORTEST_PIECE, _LONGEST_PIECE = 997, 999
_LEAD_IN = re.compile(rb"(?:%b)?\s*+(?:>?From (?![ \t]*+:).*+\n(?=[!-9;-~]++:))?" % BOM)
_HEADER_LINES = re.compile(rb"(?:(?:[ \t]|[!-9;-~]++[ \t]*+:).*+\n?)*+")
_FOLD = re.compile(rb"\n[ \t]")
_QUOTED_FROM = re.compile(rb">From (?<=[\n>]>From )")
_ESSENTIAL_HEADER = re.compile(rb"\n(?:from|subject|content-type|content-transfer-encoding):", re.I)
_NAMED_HEADER = re.compile(
    rb"\n(?=[FfSsCc])(from|subject|content-(?:type|transfer-encoding|disposition))[ \t]*+:[ \t]*+(.{0,16384})", re.I
)


class Head:
    """The headers of a message or part that lies in `raw[start:end]`, and where its body begins."""

    __slots__ = ("body_start", "first", "lines")

    def __init__(self, raw: bytes, start: int, end: int) -> None:
        stop, self.body_start = _end_of_headers(raw, start, end)
        # Unfolded, and each preceded by a line feed.
        self.lines = _FOLD.sub(b" ", b"\n" + _original_lines(raw[start:stop]))
        # The first From, Subject and MIME headers, by lower-case name.
        self.first: dict[bytes, bytes] = {
            name.lower(): value for name, value in reversed(_NAMED_HEADER.findall(self.lines))
        }


def message_head(raw: bytes) -> Head:
    """Read a message's headers, past a byte-order mark, blank lines and an mbox `From ` line."""
    lead_in = _LEAD_IN.match(raw, 0, MAX_HEADER_BYTES)
    return Head(raw, lead_in.end() if lead_in else 0, len(raw))


def original_text(encoded: bytes) -> bytes:
    """Return part of a body with LF line endings, long lines rejoined and no mbox quoting."""
    text = _original_lines(encoded)
    if _QUOTED_FROM.search(text) or text.startswith(b">From "):
        return re.sub(rb"\n>++From ", b"\nFrom ", b"\n" + text)[1:]
    return text


def _end_of_headers(raw: bytes, start: int, end: int) -> tuple[int, int]:
    limit = min(end, start + MAX_HEADER_BYTES)
    well_formed = _HEADER_LINES.match(raw, start, limit)
    stop = well_formed.end() if well_formed else start
    if stop == limit < end:
        blank = BLANK_LINE.search(raw, stop - 2, min(end, stop + 8 * MAX_HEADER_BYTES))
        return stop, blank.end() if blank else stop
    if raw.startswith((b"\n", b"\r\n"), stop, end):
        return stop, raw.index(b"\n", stop) + 1
    # Mail clients read on past a malformed line. If no header that matters follows, the blank line was forgotten.
    blank = BLANK_LINE.search(raw, stop, limit)
    if blank and _ESSENTIAL_HEADER.search(raw, stop, blank.start()):
        return blank.start(), blank.end()
    return stop, stop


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
