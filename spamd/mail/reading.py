"""From any bytes to the evidence in them: what a reader of the message would see."""

import re
import zlib
from collections.abc import Collection, Iterable
from itertools import chain

import msgspec

from spamd.mail.body.page import MARKUP_BYTES
from spamd.mail.body.parts import BodyReader, has_gtube
from spamd.mail.headers.evidence import HEADERS_BYTES, evidence_headers, without_spam_tags
from spamd.mail.headers.parsing import without_surplus_headers
from spamd.mail.mime import Part
from spamd.mail.parsed import Parsed
from spamd.mail.sender import Origin, origin_of
from spamd.mail.text.folding import cut, fold, fold_lines, squeeze
from spamd.telemetry.faults import attempt

SUBJECT_BYTES = 300
SENDER_BYTES = 200
LINKS_BYTES = 800
ATTACHMENTS_BYTES = 500
_BYTES_PER_LINE = 120  # Of one link or attachment.
_LINKED_TEXT_BYTES = 3000  # Stored lessons took URLs from this much of the text.
_URL = re.compile(rb"https?://[^ <>\"]+")
_BARE_URL = re.compile(rb"www\.(?<![\w/.@-]www\.)[^ <>\"]+")
_NO_ORIGIN = Origin()


class Reading(msgspec.Struct, frozen=True):
    """`subject` and `sender` are for display. The bytes are evidence: folded UTF-8, each within its budget."""

    subject: str = ""
    sender: str = ""
    title: bytes = b""
    headers: bytes = b""
    text: bytes = b""  # All that can be read, or past 256 KiB its start and its end.
    links: bytes = b""
    attachments: bytes = b""
    markup: bytes = b""
    gtube: bool = False
    origin: Origin = Origin()
    heading: int = 0  # 32 bits that are equal whenever fingerprints are, at a fraction of the cost. Stores keep it.


def read(
    raw: bytes, subject_tag: str = "", parsed: Parsed | None = None, authserv_ids: Collection[str] = ()
) -> Reading:
    """Read a message, however damaged. Every delivered copy of it gives the same result."""
    parsed = parsed or Parsed(raw, subject_tag)
    heading, body = zlib.crc32("\n".join(parsed.heading).encode()), BodyReader(parsed.stopwatch)
    if parsed.head.overlong_from is not None:
        raw = without_surplus_headers(raw)
        parsed = Parsed(raw, subject_tag)
    head, subject, sender, page = parsed.head, parsed.subject, parsed.sender, body.page
    body.read(parsed.tree)
    text = attempt(page.folded_text, otherwise=b"")
    links = _links(page.links, cut(text, _LINKED_TEXT_BYTES))
    headers = attempt(evidence_headers, head, subject_tag, otherwise=b"")
    return Reading(
        subject=subject,
        sender=sender,
        title=fold(without_spam_tags(subject), SUBJECT_BYTES) + b"\n" + fold(sender, SENDER_BYTES),
        headers=fold_lines(headers.decode(errors="replace"), HEADERS_BYTES),
        text=text,
        links=links,
        attachments=_one_per_line(_part_labels(parsed.tree.parts), ATTACHMENTS_BYTES),
        markup=fold("".join(page.tags), MARKUP_BYTES) if page.tags else b"",
        gtube=body.gtube or has_gtube(raw, head.body_start),
        origin=attempt(origin_of, head, authserv_ids, sender, page.anchors, links, otherwise=_NO_ORIGIN),
        heading=heading,
    )


def _links(targets: Iterable[str], text: bytes) -> bytes:
    urls = [url.decode().rstrip(".,;)") for url in _URL.findall(text) + _BARE_URL.findall(text)]
    return _one_per_line(chain(map(_link, targets), urls), LINKS_BYTES) if targets or urls else b""


def _link(target: str) -> str:
    target = target.lstrip()[: 2 * _BYTES_PER_LINE]
    # An inline image's bytes say nothing about where it leads.
    return target.partition(",")[0] if target.startswith("data:") else target


def _part_labels(parts: list[Part]) -> list[str]:
    """Named parts come first, so that junk parts cannot push them out. An unused alternative is no evidence."""
    named = [f"{part.content_type.decode()} {part.file_name}" for part in parts if part.file_name]
    unnamed = [part for part in parts if not part.file_name and (part.is_shown or not part.is_text)]
    return named + [part.content_type.decode() for part in unnamed]


def _one_per_line(items: Iterable[str], budget: int) -> bytes:
    lines: dict[str, None] = {}
    room = budget
    for item in items:
        line = (item if item.isprintable() else squeeze(item))[:_BYTES_PER_LINE].strip()
        if line and line not in lines:
            lines[line] = None
            room -= len(line)
            if room <= 0:
                break
    return fold_lines("\n".join(lines), budget)
