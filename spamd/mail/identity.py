"""Recognise a message again. Stores keep these values for ever, so the recipes must not change."""

import hashlib
import re
from collections.abc import Iterable, Iterator

import msgspec

from spamd.mail.headers.parsing import unfolded
from spamd.mail.mime import Part, Tree
from spamd.mail.parsed import Parsed
from spamd.mail.text.charsets import as_checksummed

_WHITE_SPACE = b" \t\r\n"
_CHUNK_BYTES = 1 << 17  # Other scans get their turn between chunks.
_DECODED_BYTES = 2 << 20
_PARTED_BYTES = 32 << 20
_LEAST_CHARACTERS = 32
_LONGEST_EMPTY_PAGE = 4000
_RECIPIENTS = 4

_IDENTIFYING_HEADERS = (b"message-id", b"date", b"to", b"cc", b"from", b"reply-to")
_ADDRESS = re.compile(rb"(?<![\w.+=-])[\w.+=-]{1,64}+@[\w-]++(?>\.[\w-]++)++")
_MARKUP = re.compile(rb"<(style|title)\b[^<]*+|<[^<>]*+>|&#?\w++;", re.I)
_TARGET = re.compile(rb"href|src", re.I)


class Identity(msgspec.Struct, frozen=True):
    message: bytes  # 16 bytes, shared by every delivered copy of this one message.
    fingerprint: int  # 63 bits, shared with the next copy that its sender sends; 0 if there is too little to match.


def identify(raw: bytes, subject_tag: str = "", parsed: Parsed | None = None) -> Identity:
    parsed = parsed or Parsed(raw, subject_tag)
    head, heading = parsed.head, [text.encode() for text in parsed.heading]
    headers: dict[bytes, list[bytes]] = {}
    for name, value in head.every(*_IDENTIFYING_HEADERS):
        headers.setdefault(name, []).append(unfolded(name, value))
    joined = {name: b",".join(values).translate(None, _WHITE_SPACE) for name, values in headers.items()}
    # Delivery changes only white space and, in an mbox, the ">" before "From ".
    body = _digest_without(_WHITE_SPACE + b">", raw, head.body_start, len(raw))
    recipients = _ADDRESS.findall(headers.get(b"to", [b""])[0][:1000])[:_RECIPIENTS]
    fingerprint = 0
    if content := _content(raw, parsed.tree, recipients, body):
        senders = [joined.get(b"from", b""), joined.get(b"reply-to", b"")]
        fingerprint = int.from_bytes(_digest([*heading, *senders, *content])[:8]) >> 1 or 1
    named = [name + b":" + values for name, values in sorted(joined.items())]
    return Identity(_digest([*heading, *named, body])[:16], fingerprint)


def _content(raw: bytes, tree: Tree, recipients: list[bytes], whole_body: bytes) -> list[bytes]:
    """Return what the next copy has in common with this one, or nothing if the message is nearly empty."""
    if len(raw) > _PARTED_BYTES or not tree.is_complete:  # A change in what we did not look at must still count.
        return [whole_body]
    content = []
    substance = 0
    allowance = _DECODED_BYTES
    for part in tree.parts:
        if part.is_text and part.size <= allowance:
            allowance -= part.size
            text = part.content(part.size)
            for spelling in _spellings(recipients):
                text = text.replace(spelling, b"\0")
            if substance < _LEAST_CHARACTERS:
                substance += _substance(part, text)
            body = text.translate(None, _WHITE_SPACE)
        else:
            substance += _LEAST_CHARACTERS
            body = _digest_without(_WHITE_SPACE, raw, part.start, part.end)
        content += [part.content_type, part.name(as_checksummed).encode(), body]
    return content if substance >= _LEAST_CHARACTERS else []


def _spellings(addresses: list[bytes]) -> Iterator[bytes]:
    for address in sorted(addresses, key=len, reverse=True):
        for spelling in dict.fromkeys((address, address.lower())):
            yield spelling
            yield spelling.replace(b"@", b"%40")


def _substance(part: Part, text: bytes) -> int:
    """Count roughly what a part has to say. A client's empty HTML template says nothing, but a link does."""
    if part.content_type == b"text/html":
        if len(text) > _LONGEST_EMPTY_PAGE or _TARGET.search(text):
            return _LEAST_CHARACTERS
        text = _MARKUP.sub(b"", text)
    # Nearly all text has enough in its first lines, which saves a pass over the rest.
    if (part.is_shown and len(text[:200].translate(None, _WHITE_SPACE)) >= _LEAST_CHARACTERS) or b"://" in text:
        return _LEAST_CHARACTERS
    return len(text.translate(None, _WHITE_SPACE)) if part.is_shown else 0


def _digest(fields: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for field in fields:
        digest.update(len(field).to_bytes(8))
        digest.update(field)
    return digest.digest()


def _digest_without(ignored: bytes, raw: bytes, start: int, end: int) -> bytes:
    digest = hashlib.sha256()
    for chunk in range(start, end, _CHUNK_BYTES):
        digest.update(raw[chunk : min(end, chunk + _CHUNK_BYTES)].translate(None, ignored))
    return digest.digest()
