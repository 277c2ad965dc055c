"""Labelled mail in arrival order: a folder with an `index` of 'ham|spam PATH [KIND]' lines."""

import email
import email.message
import email.policy
import html
import os
import re
import zlib
from pathlib import Path
from typing import NamedTuple

CORPORA = Path(os.environ.get("SPAMD_CORPORA") or Path(__file__).resolve().parents[2] / "corpora")


class Message(NamedTuple):
    is_spam: bool
    path: Path
    raw: bytes
    kind: str = ""


def load(name: str) -> list[Message]:
    """`name` is a folder, or the name of one in $SPAMD_CORPORA (by default corpora/)."""
    root = Path(name) if Path(name, "index").exists() else CORPORA / name
    if not (root / "index").exists():
        raise SystemExit(f"{root} has no index. corpora/README.md says how to get a corpus.")
    rows = (line.split() for line in (root / "index").read_text().splitlines())
    return [Message(label == "spam", root / path, (root / path).read_bytes(), *kind) for label, path, *kind in rows]


def with_html(raw: bytes) -> bytes:
    """Give plain text the HTML twin that today's mail clients add."""
    message = email.message_from_bytes(raw)
    if message.get_content_type() != "text/plain":
        return raw
    text = message.get_payload(decode=True).decode("utf-8", "replace")
    return with_body(raw, text, '<div dir="ltr">' + html.escape(text).replace("\n", "<br>\n") + "</div>")


def with_body(raw: bytes, text: str | None, page: str | None) -> bytes:
    """Keep the headers, and replace the body."""
    body = email.message.EmailMessage(email.policy.SMTP.clone(linesep="\n"))
    if text is None:
        body.set_content(page, subtype="html", cte="quoted-printable")
    else:
        body.set_content(text, cte="quoted-printable")
        if page is not None:
            body.add_alternative(page, subtype="html", cte="quoted-printable")
            body.set_boundary(f"{zlib.crc32(raw):028x}")
    head = re.split(rb"\r?\n\r?\n", raw, maxsplit=1)[0].replace(b"\r", b"") + b"\n"
    return re.sub(rb"(?im)^(content-[\w-]+|mime-version):.*\n([ \t].*\n)*", b"", head) + body.as_bytes()


def load_modernised(name: str) -> list[Message]:
    """Half of people's plain mail gets an HTML twin, so that HTML alone says nothing."""
    return [m._replace(raw=with_html(m.raw)) if m.kind == "people" and n % 2 else m for n, m in enumerate(load(name))]
