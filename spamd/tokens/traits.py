"""Eight yes-or-no facts about a message's shape, as the bits of one byte. Stores keep these too."""

import re

from spamd.mail.reading import Reading

_DOMAINS = {name: re.compile(rb"\n%b: .*@([\w.-]+)" % name) for name in (b"from", b"reply-to")}


def traits_of(reading: Reading) -> int:
    headers, parts = b"\n" + reading.headers, reading.attachments
    reply_to = _DOMAINS[b"reply-to"].search(headers)
    author = reply_to and _DOMAINS[b"from"].search(headers)
    return (
        (b"\nmessage-id:" in headers)
        | (b"\nto:" in headers) << 1
        | (b"\ndate:" in headers) << 2
        | bool(reply_to and not (author and author[1] == reply_to[1])) << 3
        | (b"\nin-reply-to:" in headers or b"\nreferences:" in headers) << 4
        | reading.title.startswith(b"\n") << 5
        | (b"text/html" in parts and b"text/plain" not in parts) << 6
        | (b" " in parts) << 7  # A part has a file name.
    )
