"""Eight yes-or-no facts about a message's shape, as the bits of one byte. Stores keep these too."""

from spamd.mail.headers.addresses import ascii_domain, domain_of, parse_mailboxes
from spamd.mail.reading import Reading


def traits_of(reading: Reading) -> int:
    headers, parts = b"\n" + reading.headers, reading.attachments
    reply_to = _domain(headers, b"\nreply-to: ")
    return (
        (b"\nmessage-id:" in headers)
        | (b"\nto:" in headers) << 1
        | (b"\ndate:" in headers) << 2
        | bool(reply_to and reply_to != _domain(headers, b"\nfrom: ")) << 3
        | (b"\nin-reply-to:" in headers or b"\nreferences:" in headers) << 4
        | reading.title.startswith(b"\n") << 5
        | (b"text/html" in parts and b"text/plain" not in parts) << 6
        | (b" " in parts) << 7  # A part has a file name.
    )


def _domain(headers: bytes, name: bytes) -> str:
    if (start := headers.find(name)) < 0:
        return ""
    addresses = parse_mailboxes(headers[start + len(name) :].partition(b"\n")[0].decode(errors="replace")).addresses
    return ascii_domain(domain_of(addresses[-1])) if addresses else ""
