"""From any bytes to the evidence in them: what a reader of the message would see."""

import re
from collections.abc import Collection, Iterable
from itertools import chain

import msgspec

from spamd.mail.folding import fold, fold_lines, squeeze
from spamd.mail.headers.evidence import HEADERS_BYTES, evidence_headers
from spamd.mail.html.page import Page
from spamd.mail.mime import Part, find_outside_base64
from spamd.mail.parsed import Parsed
from spamd.mail.sender import Origin, origin_of

SUBJECT_BYTES = 300
SENDER_BYTES = 200
TEXT_BYTES = 3000
BYTES_PER_LINK = 120
LINKS_BYTES = 800
BYTES_PER_ATTACHMENT = 120
ATTACHMENTS_BYTES = 500
MARKUP_BYTES = 300

# How much text and HTML is decoded in search of something visible.
MAX_DECODED_BYTES = 2 << 20

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_GTUBE = GTUBE.encode()
_GTUBE_STAR = GTUBE.index("*")
_URL = re.compile(rb"https?://[^ <>\"]+")
_BARE_URL = re.compile(rb"www\.(?<![\w/.@-]www\.)[^ <>\"]+")


class Reading(msgspec.Struct, frozen=True):
    """`subject` and `sender` are for display. The bytes are evidence: folded UTF-8, each within its budget."""

    subject: str = ""
    sender: str = ""
    title: bytes = b""
    headers: bytes = b""
    text: bytes = b""
    links: bytes = b""
    attachments: bytes = b""
    markup: bytes = b""
    gtube: bool = False
    origin: Origin = Origin()


def read(
    raw: bytes, subject_tag: str = "", parsed: Parsed | None = None, authserv_ids: Collection[str] = ()
) -> Reading:
    """Read a message, however damaged. Every delivered copy of it gives the same result."""
    parsed = parsed or Parsed(raw, subject_tag)
    head, subject, sender, parts = parsed.head, parsed.subject, parsed.sender, parsed.tree.parts
    page, decoded_gtube = _read_text_parts(parts)
    text = fold(page.text, TEXT_BYTES)
    urls = [url.decode().rstrip(".,;)") for url in _URL.findall(text) + _BARE_URL.findall(text)]
    return Reading(
        subject=subject,
        sender=sender,
        title=fold(subject, SUBJECT_BYTES) + b"\n" + fold(sender, SENDER_BYTES),
        headers=fold_lines(evidence_headers(head, subject_tag).decode(errors="replace"), HEADERS_BYTES),
        text=text,
        links=_one_per_line(chain(map(_link, page.links), urls), BYTES_PER_LINK, LINKS_BYTES),
        attachments=_one_per_line(_part_labels(parts), BYTES_PER_ATTACHMENT, ATTACHMENTS_BYTES),
        markup=fold("".join(page.tags), MARKUP_BYTES) if page.tags else b"",
        gtube=decoded_gtube or _has_gtube(raw, head.body_start),
        origin=origin_of(raw, head, authserv_ids),
    )


def _read_text_parts(parts: list[Part]) -> tuple[Page, bool]:
    """Return what is shown, and whether decoding uncovered GTUBE."""
    page = Page(TEXT_BYTES, MARKUP_BYTES)
    allowance = MAX_DECODED_BYTES
    gtube = False
    # What is not shown comes last, so that it cannot use up the allowance.
    for part in sorted(parts, key=_reading_order) if len(parts) > 1 else parts:
        if not part.is_text:
            continue
        # An attached text is all that there is to read when the message itself says nothing.
        is_read = part.is_shown and not page.is_full() and not (part.is_attachment and page.has_content())
        if allowance > 0 and (is_read or part.encoding):
            text = part.text(allowance) if is_read else part.content(allowance)
            allowance -= part.size
            if part.encoding and not gtube:
                gtube = _has_gtube(text, 0)
            if is_read:
                (page.add_html if part.content_type == b"text/html" else page.add_text)(text)
    return page, gtube


def _has_gtube(content: bytes, start: int) -> bool:
    return find_outside_base64(content, _GTUBE, _GTUBE_STAR, start, len(content)) >= 0


def _reading_order(part: Part) -> tuple[bool, bool]:
    return not part.is_shown, part.is_attachment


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
