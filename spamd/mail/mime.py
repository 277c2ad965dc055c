"""The parts of a message, and which of them a mail client shows."""

import re

from fast_mail_parser import ParseError, PyLazyMimePart, parse_email_tree

_CHARSET = re.compile(r"charset\s*=\s*[\"']?([\w.:-]{1,40})", re.I)


def leaves(part: PyLazyMimePart, shown: bool = True) -> list[tuple[PyLazyMimePart, bool]]:
    children = part.children
    if not children:
        return [(part, shown)]
    only = children[-1] if part.content_type == "multipart/alternative" else None
    return [leaf for child in children for leaf in leaves(child, shown and only in (None, child))]


def parts(head: bytes, body: bytes) -> list[tuple[str, str, bytes, bool]]:
    try:
        root = parse_email_tree(
            b"".join([b"X: 1", *re.findall(rb"(?i)\ncontent-.*", head), b"\n\n", body]), mode="lazy"
        )
        return [(p.content_type, p.filename, p.content or b"", shown) for p, shown in leaves(root)]
    except ParseError:
        return [("text/plain", "", body, True)]
