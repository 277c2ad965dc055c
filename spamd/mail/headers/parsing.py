"""Parse headers so that every delivered copy of a message gives the same ones."""

import re
from itertools import compress, islice

from spamd.mail.decoding import original_lines
from spamd.mail.memo import Memo

BOM = b"\xef\xbb\xbf"
LONGEST_NAME = 76
MAX_HEADER_BYTES = 1 << 20
MAX_REWRITTEN_BYTES = 2 << 20
BLANK_LINE = re.compile(rb"\n\r?\n")
FIELD_VALUE = rb"[^\n]*+(?>\n[ \t][^\n]*+)*+"
# A header value shorter than this cannot have been broken.
SHORT_LINE = 900
VALUE_BYTES = 16384
_END_BYTES = 1 << 16
# Looking for a number in bytes is many times quicker than looking for bytes.
_LF, _CR = b"\n\r"
_LEAD_IN = re.compile(rb"(?:%b)?\s*+(?:>?From (?![ \t]*+:).*+\n(?=[!-9;-~]++:))?" % BOM)
_NAME = rb"[!-9;-~]++[ \t]*+:"
# The first line that is neither a header nor its continuation takes all the rest with it.
_HEADER_START = re.compile(rb"\n(?![ \t])(?:(%b)|(?s:.*))" % _NAME)
_FIRST_HEADER_START = re.compile(rb"%b|(?=[ \t])" % _NAME)
_LATER_HEADER_START = re.compile(rb"\n(%b)" % _NAME)
_ESSENTIAL_HEADER = re.compile(rb"\n(?:from|subject|content-type|content-transfer-encoding):" + FIELD_VALUE, re.I)


# From a name as it is spelt, with its colon.
_lower_name = Memo[bytes, bytes](
    lambda spelt: spelt.rstrip(b": \t").lower(), entries=4096, longest=LONGEST_NAME
).__getitem__


class Head:
    """The headers of a message or part that lies in `raw[start:end]`, and where its body begins."""

    __slots__ = ("_names", "_values", "body_start", "first", "overlong_from", "searched_bytes")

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
        self.overlong_from = None  # Where the headers start, if some of them lie past the limit.
        if stop == limit < end:
            if blank := BLANK_LINE.search(raw, stop - 2, min(end, stop + 8 * MAX_HEADER_BYTES)):
                self.body_start, self.overlong_from = blank.end(), start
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
        self._names = list(map(_lower_name, pieces[-2::-2]))
        self._values: list[bytes] = pieces[:0:-2]
        self.first = dict(zip(self._names, self._values, strict=True))

    def count(self, name: bytes) -> int:
        return self._names.count(name)

    def every(self, *names: bytes) -> list[tuple[bytes, bytes]]:
        """Return the name and raw value of each header that has one of these lower-case names, from the top down."""
        is_wanted = map(frozenset(names).__contains__, self._names)
        return list(compress(zip(self._names, self._values, strict=True), is_wanted))[::-1]

    def value(self, name: bytes) -> bytes:
        """Return the first header of that lower-case name, unfolded and trimmed."""
        value = self.first.get(name)
        return unfolded(name, value)[:VALUE_BYTES] if value else b""


def unfolded(name: bytes, value: bytes) -> bytes:
    if len(value) >= SHORT_LINE:
        value = original_lines(name + b":" + value)[len(name) + 1 :]
    value = value.strip()
    if _LF in value or _CR in value:
        return value.replace(b"\r", b"").replace(b"\n ", b" ").replace(b"\n\t", b" ").partition(b"\n")[0]
    return value


def message_head(raw: bytes) -> Head:
    """Read a message's headers, past a byte-order mark, blank lines and an mbox `From ` line."""
    lead_in = _LEAD_IN.match(raw, 0, MAX_HEADER_BYTES)
    return Head(raw, lead_in.end() if lead_in else 0, len(raw))


def without_surplus_headers(raw: bytes) -> bytes:
    """Shorten overlong headers to their two ends and the essential ones between, so that filler hides none of those."""
    end = message_head(raw).body_start
    top = next(_LATER_HEADER_START.finditer(raw, _END_BYTES, end), None)
    bottom = next(_LATER_HEADER_START.finditer(raw, end - _END_BYTES, end), None)
    cut_from, cut_to = (each.start() if each else raw.rfind(b"\n", 0, end - 1) for each in (top, bottom))
    essential = [field[0][:VALUE_BYTES] for field in islice(_ESSENTIAL_HEADER.finditer(raw, cut_from, cut_to), 20)]
    return b"".join([raw[: min(cut_from, 2 * _END_BYTES)], *essential, raw[cut_to:]])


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
    wanted = name.encode() if isinstance(name, str) else name
    return [unfolded(*header) for header in message_head(raw).every(wanted.lower())]
