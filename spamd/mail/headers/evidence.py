"""The header field: what the sender wrote, with junk headers kept from crowding or diluting it."""

from spamd.mail.headers.parsing import SHORT_LINE, Head
from spamd.mail.headers.rewriting import untagged

BYTES_PER_HEADER = 200
HEADERS_BYTES = 2500
MAX_UNUSUAL_HEADERS = 12

# These are never crowded out by junk headers.
_USUAL = frozenset(
    {b"from", b"subject", b"to", b"reply-to", b"date", b"message-id", b"content-type", b"mime-version", b"x-mailer"}
    | {b"user-agent", b"sender", b"cc", b"in-reply-to", b"list-id", b"list-unsubscribe", b"content-transfer-encoding"}
)


def evidence_headers(head: Head, subject_tag: str) -> bytes:
    """Return `name: value` lines in their order, each name once. The sender's own headers are the lowest."""
    lines = []
    unusual = 0
    for name, value in head.first.items():
        if name not in _USUAL:
            unusual += 1
            if unusual > MAX_UNUSUAL_HEADERS:
                continue
        if name == b"subject":
            value = untagged(head.value(name), subject_tag)
            if not value:  # Tagging gives a subject to a message that had none.
                continue
        elif len(value) >= SHORT_LINE:
            value = head.value(name)
        lines.append(b"%b: %b\n" % (name, b" ".join(value.split())[:BYTES_PER_HEADER]))
    lines.reverse()
    evidence = b"".join(lines)
    if len(evidence) > HEADERS_BYTES:
        evidence = b"".join(sorted(lines, key=lambda line: line.partition(b":")[0] not in _USUAL))
    return evidence[:HEADERS_BYTES]
