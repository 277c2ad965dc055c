"""Recognise a message again. Stores keep these values for ever, so the recipes must not change."""

import hashlib
import re
import zlib

import msgspec

from spamd.mail.heading import subject_and_sender
from spamd.mail.mime import parts
from spamd.mail.original import split_original
from spamd.mail.reading import Reading


class Identity(msgspec.Struct, frozen=True):
    message: bytes  # 16 bytes, shared by every delivered copy of this one message.
    fingerprint: int  # 63 bits, shared with the next copy that its sender sends; 0 if there is too little to match.


def identify(raw: bytes, subject_tag: str = "") -> Identity:
    head, body = split_original(raw)
    heading = "\n".join(subject_and_sender(head, subject_tag)).encode()
    named = b"".join(re.findall(rb"(?i)\n(?:message-id|date|to):.*", head))
    message = hashlib.sha256((heading + named + body).translate(None, b" \t\n")).digest()[:16]
    content = b"".join(part[2] for part in parts(head, body)).translate(None, b" \t\r\n")
    fingerprint = int.from_bytes(hashlib.sha256(heading + content).digest()[:8]) >> 1 or 1
    return Identity(message, fingerprint if len(content) >= 32 else 0)


def heading_key(reading: Reading) -> int:
    """Return 32 bits that are equal whenever fingerprints are, at a fraction of the cost."""
    return zlib.crc32(f"{reading.subject}\n{reading.sender}".encode())
