"""From any bytes to the evidence in them: what a reader of the message would see."""

import zlib
from collections.abc import Collection

import msgspec

from spamd.mail.body.parts import read_body
from spamd.mail.headers.evidence import HEADERS_BYTES, evidence_headers, without_spam_tags
from spamd.mail.parsed import Parsed
from spamd.mail.sender import Origin, origin_of
from spamd.mail.text.folding import fold, fold_lines
from spamd.telemetry.faults import attempt

SUBJECT_BYTES = 300
SENDER_BYTES = 200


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
    raw: bytes,
    subject_tag: str = "",
    parsed: Parsed | None = None,
    authserv_ids: Collection[str] = (),
) -> Reading:
    """Read a message, however damaged. Every delivered copy of it gives the same result."""
    parsed = parsed or Parsed(raw, subject_tag)
    head, subject, sender = parsed.head, parsed.subject, parsed.sender
    body = read_body(raw, parsed)
    headers = attempt(evidence_headers, head, subject_tag, otherwise=b"")
    return Reading(
        subject=subject,
        sender=sender,
        title=fold(without_spam_tags(subject), SUBJECT_BYTES) + b"\n" + fold(sender, SENDER_BYTES),
        headers=fold_lines(headers.decode(errors="replace"), HEADERS_BYTES),
        text=body.text,
        links=body.links,
        attachments=body.attachments,
        markup=body.markup,
        gtube=body.gtube,
        origin=attempt(origin_of, head, authserv_ids, sender, body.anchors, body.links, otherwise=Origin()),
        heading=zlib.crc32("\n".join(parsed.heading).encode()),
    )
