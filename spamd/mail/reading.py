"""From any bytes to the evidence in them: what a reader of the message would see."""

import re

import msgspec
from selectolax.lexbor import LexborHTMLParser

from spamd.mail.evidence import HEADERS_BYTES, evidence_headers
from spamd.mail.folding import fold, fold_lines
from spamd.mail.heading import subject_and_sender
from spamd.mail.mime import parts
from spamd.mail.original import split_original

SUBJECT_BYTES = 300
SENDER_BYTES = 200
TEXT_BYTES = 4000
BYTES_PER_LINK = 120
LINKS_BYTES = 1200
BYTES_PER_ATTACHMENT = 120
ATTACHMENTS_BYTES = 500
MARKUP_BYTES = 600

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_URL = re.compile(rb"https?://[^\s<>\"]+")


class Reading(msgspec.Struct, frozen=True):
    """`subject` and `sender` are for display. The bytes are evidence: folded UTF-8, each within its budget."""

    subject: str = ""
    sender: str = ""
    title: bytes = b""
    headers: bytes = b""
    text: bytes = b""
    links: bytes = b""
    attachments: bytes = b""
    markup: bytes = b""
    gtube: bool = False


def read(raw: bytes, subject_tag: str = "") -> Reading:
    """Read a message, however damaged. Every delivered copy of it gives the same result."""
    head, body = split_original(raw)
    subject, sender = subject_and_sender(head, subject_tag)
    found = parts(head, body)
    texts, links, markup = [], [], b""
    for kind, _, content, shown in found:
        if shown and kind == "text/html":
            tree = LexborHTMLParser(content[:30000].decode(errors="replace"))
            tree.strip_tags(["style", "script", "title"])
            texts.append(tree.text(separator=" "))
            links += [node.attrs.get("href") or node.attrs.get("src") or "" for node in tree.css("a,img")]
            markup = b"".join(re.findall(rb"<[a-zA-Z][^<>]*>", content[:3000]))
        elif shown and kind.startswith("text/"):
            texts.append(content[:30000].decode(errors="replace"))
    text = fold(" ".join(texts), TEXT_BYTES)
    links += [url.decode() for url in _URL.findall(text)]
    return Reading(
        subject=subject,
        sender=sender,
        title=fold(subject, SUBJECT_BYTES) + b"\n" + fold(sender, SENDER_BYTES),
        headers=fold_lines(evidence_headers(head, subject_tag).decode(errors="replace"), HEADERS_BYTES),
        text=text,
        links=fold_lines("\n".join(dict.fromkeys(link[:BYTES_PER_LINK] for link in links)), LINKS_BYTES),
        attachments=fold_lines("\n".join(f"{p[0]} {p[1]}".strip() for p in found), ATTACHMENTS_BYTES),
        markup=fold(markup.decode(errors="replace"), MARKUP_BYTES),
        gtube=GTUBE in body or any(GTUBE in p[2] for p in found),
    )
