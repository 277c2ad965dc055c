"""Find where a message's headers end, and the fields of one name, byte for byte."""

import re
from functools import lru_cache

MAX_REWRITTEN_BYTES = 2 << 20
BOM = b"\xef\xbb\xbf"
BLANK_LINE = re.compile(rb"\n\r?\n")
FIELD_VALUE = rb"[^\n]*+(?>\n[ \t][^\n]*+)*+"


def header_end(raw: bytes) -> int:
    """Return the offset of the blank line that ends the headers, or the length if there is none.

    Headers longer than `MAX_REWRITTEN_BYTES` end with the last line that fits.
    """
    if raw.startswith((b"\n", b"\r\n")):
        return 0
    if blank := BLANK_LINE.search(raw, 0, MAX_REWRITTEN_BYTES):
        return blank.start() + 1
    if len(raw) <= MAX_REWRITTEN_BYTES:
        return len(raw)
    return raw.rfind(b"\n", 0, MAX_REWRITTEN_BYTES) + 1


def body_start(raw: bytes) -> int:
    """Return the offset just past the blank line that ends the headers, or `header_end` if there is none."""
    end = header_end(raw)
    return raw.index(b"\n", end) + 1 if raw.startswith((b"\n", b"\r\n"), end) else end


def header_values(raw: bytes, name: str | bytes) -> list[bytes]:
    """Return the values of every header called `name`, unfolded, trimmed and in order."""
    values = field_pattern(name).findall(b"\n" + raw[: header_end(raw)])
    return [value.replace(b"\r\n", b"").replace(b"\n", b"").strip() for value in values]


@lru_cache(maxsize=64)
def field_pattern(name: str | bytes) -> re.Pattern[bytes]:
    literal = re.escape(name.encode() if isinstance(name, str) else name)
    return re.compile(rb"\n" + literal + rb"[ \t]*:(" + FIELD_VALUE + rb")", re.I)
