"""Take forged verdicts out of the headers and put ours in. Nothing here decodes, refolds or reorders."""

import re
from collections.abc import Sequence

from spamd.mail.headers.parsing import BOM, FIELD_VALUE, header_end

_MAX_SUBJECTS = 10
_SUBJECT = re.compile(rb"\nsubject[ \t]*:(%b)" % FIELD_VALUE, re.I)
# What stays above our headers. A line that starts with white space would otherwise continue the last of them.
_PREAMBLE = re.compile(
    rb"(?:From (?![ \t]*:)[^\n]*+\n)?(?:(?i:return-path)[ \t]*:[^\n]*+\n)?(?>[ \t][^\n]*+(?:\n|\Z))*+"
)


class _Verdicts:
    """Finds the lines that start with a pattern, whatever follows it: Dovecot, for one, ends a name at a NUL."""

    def __init__(self, name: bytes) -> None:
        field = name + FIELD_VALUE
        self.name = re.compile(name, re.I)
        self._lines = re.compile(rb"\n(?>[\r\0]*+" + field + rb"\n?)++", re.I)
        # Some mail software ends a line at a bare CR, so a verdict may hide behind one.
        self._behind_cr = re.compile(rb"\r\0*+" + field, re.I)

    def removed_from(self, head: bytes) -> bytes:
        head = self._lines.sub(b"\n", b"\n" + head)[1:]
        # The line that carried the forgery keeps its own ending.
        return self._behind_cr.sub(lambda forged: b"\r" if forged[0].endswith(b"\r") else b"", head)


def _with_nuls(text: str) -> bytes:
    """A pattern for text with NULs in it, which a later server may take out."""
    return rb"\0*+".join(bytes([letter]) for letter in text.encode())


# The other X-Spamd-* headers are Rspamd's.
_SHADOW_NAMES = rb"(?:%b|%b)(?![!-9;-~])" % (_with_nuls("d-status"), _with_nuls("d-score"))
_PREFIX = _with_nuls("x-spam") + rb"\0*+"
_IN_SHADOW, _LIVE = _Verdicts(_PREFIX + _SHADOW_NAMES), _Verdicts(_PREFIX + rb"(?:-(?!prev-)|%b)" % _SHADOW_NAMES)


def is_verdict_header(name: bytes, shadow: bool = False) -> bool:
    """Tell whether only spamd should write this header. In shadow mode, X-Spam-* belongs to another filter."""
    return (_IN_SHADOW if shadow else _LIVE).name.match(name.lstrip()) is not None


def tagged(subject_value: bytes, tag: str) -> bytes:
    """Return the value with `tag` in front, unless it is there already. Leading blanks stay in front."""
    mark = tag.strip().encode()
    if subject_value.lstrip().startswith(mark):
        return subject_value
    subject = subject_value.lstrip(b" \t")
    blanks = subject_value[: len(subject_value) - len(subject)]
    return blanks + mark + (b" " if subject[:1].strip() else b"") + subject


def untagged(subject_value: bytes, tag: str) -> bytes:
    """Return the trimmed value without `tag` in front."""
    return subject_value.strip().removeprefix(tag.strip().encode()).lstrip()


def rewrite(
    raw: bytes, add: Sequence[tuple[str, str]], subject_tag: str = "", shadow: bool = False
) -> tuple[bytes, int]:
    """Remove forged verdict headers, put `add` on top and tag the subject.

    Returns `(block, offset)`: the new message is `block + raw[offset:]`, and `offset` is `header_end(raw)`.
    """
    end = header_end(raw)
    line_end = raw.find(b"\n", end if end < len(raw) else 0)
    newline = b"\r\n" if line_end < 0 or raw.endswith(b"\r", 0, line_end) else b"\n"
    mark = BOM if raw.startswith(BOM, 0, end) else b""
    ours = "".join(f"{name}: {value}\n" for name, value in add).encode()
    head = (_IN_SHADOW if shadow else _LIVE).removed_from(raw[len(mark) : end])
    if subject_tag:
        head, subjects = _tag_subjects(head, subject_tag)
        if not subjects:
            ours += b"Subject: " + tagged(b"", subject_tag) + b"\n"
    preamble = _PREAMBLE.match(head)
    top = preamble.end() if preamble else 0
    if ours and top == len(head) and head[-1:] not in (b"", b"\n"):
        ours = b"\n" + ours
    # Surplus headers become part of the body, where a forged verdict among them has no effect.
    closing = newline if end < len(raw) and not raw.startswith((b"\n", b"\r\n"), end) else b""
    return mark + head[:top] + ours.replace(b"\n", newline) + head[top:] + closing, end


def _tag_subjects(head: bytes, tag: str) -> tuple[bytes, int]:
    def with_tag(field: re.Match[bytes]) -> bytes:
        return field[0].removesuffix(field[1]) + tagged(field[1], tag)

    marked, subjects = _SUBJECT.subn(with_tag, b"\n" + head, _MAX_SUBJECTS)
    return marked[1:], subjects
