"""Get back the message that a user means: from a SpamAssassin report, from a forward, or from pasted text."""

import re

from spamd.errors import BadInput
from spamd.mail.headers.parsing import BLANK_LINE, header_end, header_values, message_head
from spamd.mail.mime import EMBEDDED_MESSAGES, Tree
from spamd.mail.recognising import why_not_mail
from spamd.mail.text.charsets import codec_for

_SPAMASSASSIN = re.compile(rb"from localhost by \S+\s+with SpamAssassin \(version ")
_BOUNDARY = re.compile(rb'multipart/mixed;\s*boundary="([^"]{1,70})"')
_ADDRESS = re.compile(rb"[\[(](?:IPv6:)?([0-9a-f]{0,4}[.:][0-9a-f.:]{2,45})[\])]", re.I)
_LOOPBACK = re.compile(rb"(?:::ffff:)?127\.[\d.]+|::1")
_OVER_SMTP = re.compile(rb"\bwith\s+(?:UTF8|E)?SMTP", re.I)
_DOVECOTS_LMTP = re.compile(rb"from \S+ \(\[[^\]\s]+\]\)\s+by \S+ with LMTP\s")
_MOST_HOPS = 10

_FILE_ENDINGS = (".eml", ".msg")  # Some programs attach a saved message as a file of no known type.


def unwrapped(raw: bytes) -> bytes:
    """Return the original if this site's SpamAssassin wrapped it, and otherwise `raw` itself.

    A sender could imitate the wrapper, so that junking their spam would teach whatever innocent mail they attached. But
    SpamAssassin starts the wrapper's Received headers afresh, and no sender can remove the one with their address.
    """
    head = raw[: header_end(raw)]
    if b"SpamAssassin" not in head or not _was_made_here(header_values(head, "received")):
        return raw
    if not (boundary := _BOUNDARY.match(b"".join(header_values(head, "content-type")))):
        return raw
    delimiter = b"\n--" + boundary[1]
    part = re.search(rb"%b\r?\nContent-Type: [a-z0-9/]+; x-spam-type=original" % re.escape(delimiter), raw)
    if not (part and (blank := BLANK_LINE.search(raw, part.end()))):
        return raw
    end = raw.rfind(delimiter + b"--", blank.end())
    original = raw[blank.end() : end].removesuffix(b"\r")
    return raw if end < 0 or why_not_mail(original) else original


def _was_made_here(received: list[bytes]) -> bool:
    if not (0 < len(received) <= _MOST_HOPS and _SPAMASSASSIN.match(received[-1])):
        return False
    # Dovecot may be on another host than the mail server, but takes no mail from outside.
    hops = received[1:-1] if _DOVECOTS_LMTP.match(received[0]) else received[:-1]
    return all(map(_is_within_the_host, hops))


def _is_within_the_host(hop: bytes) -> bool:
    """Every address counts, since the client chooses the name that it greets with."""
    if not (addresses := _ADDRESS.findall(hop)):
        return not _OVER_SMTP.search(hop)
    return all(map(_LOOPBACK.fullmatch, addresses))


def attached_messages(raw: bytes) -> list[bytes]:
    """Each is whole, so what it has attached in turn stays inside it."""
    return [
        part.content(part.size)
        for part in Tree(raw, message_head(raw), opens_messages=False).parts
        if part.content_type in EMBEDDED_MESSAGES or part.file_name.lower().endswith(_FILE_ENDINGS)
    ]


def as_sent(pasted: bytes) -> bytes:
    """A paste is UTF-8, whatever charset its headers declare. Read by those, it would be another message."""
    parts = Tree(pasted, message_head(pasted)).parts
    eight_bit = [part for part in parts if not pasted[part.start : part.end].isascii()]
    codecs = {codec_for(part.charset) or "utf-8" for part in eight_bit}
    if codecs <= {"utf-8"}:
        return pasted
    try:
        (codec,) = codecs
        return pasted.decode().encode(codec)
    except ValueError:
        raise BadInput(
            "The pasted text does not fit the character set that the message declares, so copying has changed it. "
            "Save the message as a file, and drop that here."
        ) from None
