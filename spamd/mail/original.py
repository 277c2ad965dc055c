"""Undo what delivery and storage do to a message, so that every copy of it reads the same."""

import re

MAX_HEADER_BYTES = 2 << 20
MAX_MESSAGE_BYTES = 32 << 20

# Postfix breaks a line at 998 bytes. Dot-stuffing makes the piece one shorter, and mbox quoting one longer.
_SHORTEST_PIECE, _LONGEST_PIECE = 997, 999
_LEAD_IN = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:>?From (?![ \t]*:)[^\n]*+\n(?=[!-9;-~]+:))?")
_NOT_A_HEADER = re.compile(rb"\n(?![ \t]|[!-9;-~]++[ \t]*+:)")
_ESSENTIAL_HEADER = re.compile(rb"\n(?:from|subject|content-type|content-transfer-encoding):", re.I)
_QUOTED_FROM = re.compile(rb"\n>++From ")


def split_original(raw: bytes) -> tuple[bytes, bytes]:
    """Return the headers, unfolded and each preceded by a line feed, and the body. Lines end in LF."""
    raw = raw[:MAX_MESSAGE_BYTES]
    raw = _rejoin_long_lines(raw.replace(b"\r", b"" if b"\n" in raw else b"\n"))
    lead_in = _LEAD_IN.match(raw)
    message = b"\n" + raw[lead_in.end() if lead_in else 0 :]
    end = _end_of_headers(message)
    head = message[:end].replace(b"\n\t", b" ").replace(b"\n ", b" ")
    body = message[end:]
    if b">From " in body:
        body = _QUOTED_FROM.sub(b"\nFrom ", body)
    return head, body[2:] if body.startswith(b"\n\n") else body[1:]


def _end_of_headers(message: bytes) -> int:
    stray = _NOT_A_HEADER.search(message, 0, MAX_HEADER_BYTES)
    if stray is None:
        return min(len(message), MAX_HEADER_BYTES)
    end = stray.start()
    # Mail clients read on past a malformed line. If no header that matters follows, the blank line was forgotten.
    blank = message.find(b"\n\n", end, MAX_HEADER_BYTES)
    return blank if blank > end and _ESSENTIAL_HEADER.search(message, end, blank) else end


def _rejoin_long_lines(raw: bytes) -> bytes:
    pieces = []
    kept = line = 0
    last_start = len(raw) - _SHORTEST_PIECE
    while line < last_start:
        # Leap over all the short lines in reach at once.
        leap = raw.rfind(b"\n", line, line + _SHORTEST_PIECE)
        if leap < 0:
            leap = raw.find(b"\n", line)
            if leap < 0:
                break
            if leap - line <= _LONGEST_PIECE and raw.startswith(b"\n ", leap):
                pieces.append(raw[kept:leap])
                kept = leap + 2
        line = leap + 1
    return b"".join([*pieces, raw[kept:]]) if pieces else raw
