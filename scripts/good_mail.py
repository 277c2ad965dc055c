"""Wrap the model-written texts of corpora/good-mail as today's senders would.

The senders' headers and markup are in corpora/good-mail/markup, where defaults.toml explains the notation.
The bytes are put together here, since the email package's output changes between versions of Python.
"""

import base64
import binascii
import html
import json
import random
import re
import string
import tomllib
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

TEXTS = Path(__file__).resolve().parents[1] / "corpora" / "good-mail"
ALPHABETS = {
    "digits": string.digits,
    "hex": "0123456789abcdef",
    "HEX": "0123456789ABCDEF",
    "lower": string.ascii_lowercase + string.digits,
    "UPPER": string.ascii_uppercase + string.digits,
    "mixed": string.ascii_letters + string.digits,
    "token": string.ascii_letters + string.digits + "-_",
}
CHANCE = re.compile(r"\[\[([^][]*)]]")
LINK = re.compile(r"\[([^][]*)]\(([^)\s]*)\)")
ADDRESS = re.compile(r"[\w.+-]+@[\w.-]+\.example", re.ASCII)
REPLY = re.compile(r"(re|aw|r|res|sv|vs|odp|antw|ynt|απ|回复|回覆|答复)\.? ?[:：]", re.IGNORECASE)
AWAY = re.compile(r"auto(matic|matische|matisch)?[ -]?(reply|antwo)|out of (the )?office|réponse auto", re.IGNORECASE)

Text = dict[str, str]
T = TypeVar("T")


@cache
def forms(name: str) -> dict[str, Any]:
    return tomllib.loads((TEXTS / "markup" / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def senders(kind: str) -> list[dict[str, Any]]:
    """Each sender of this kind of mail, as many times as its share."""
    listed = [sender for name in ("people", "services", "bounces") for sender in forms(name).values()]
    return [forms("defaults")["sender"] | sender for sender in listed for _ in range(sender["share"].get(kind, 0))]


def slug(name: str) -> list[str]:
    return re.findall("[a-z0-9]+", unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower())


def fits(text: str, charset: str) -> bool:
    return text.encode(charset, "replace").decode(charset) == text


def encoded_words(text: str, charset: str, style: str) -> str:
    """Encode a header's text if it needs it. `style` is B, Q, b or q."""
    if text.isascii():
        return text
    words, size = [], 14 if style in "Bb" else 20
    for start in range(0, len(text), size):
        raw = text[start : start + size].encode(charset)
        quoted = "".join(chr(b) if bytes([b]).isalnum() else "_" if b == 32 else f"={b:02X}" for b in raw)
        words.append(f"=?{charset}?{style}?{base64.b64encode(raw).decode() if style in 'Bb' else quoted}?=")
    return "\n ".join(words)


class Wrapping:
    """One text, the sender that it fell to, and the values that the sender's templates name."""

    def __init__(self, text: Text) -> None:
        # Of a generator's methods, only random() is promised to give the same results in every version.
        self.random = random.Random(text["subject"] + text["body"]).random
        self.text, self.subject = text, " ".join(text["subject"].split())
        self.kind = "away" if text["kind"] != "newsletter" and AWAY.match(self.subject) else text["kind"]
        self.sender = self.choose_sender()
        self.values: dict[str, str] = {}
        languages = forms("defaults")["languages"]
        suffix, legacy = languages.get(text["lang"], languages["other"])
        self.charset = self.form("charset", legacy=self.fill(legacy))
        if not fits(text["from_name"] + self.subject + text["body"], self.charset):
            self.charset = "utf-8"
        # Test mail comes from .example, which a site may otherwise know only from spam.
        self.name_parties(self.fill(f"[[{suffix}|{suffix}|{suffix}|example]]"))
        zone = timezone(timedelta(hours=int(self.form("zone"))))
        when = (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=int(self.random() * 5e7))).astimezone(zone)
        self.values |= {"date": format_datetime(when), "stamp": f"{when:%Y%m%d%H%M%S}", "day": f"{when:%Y%m%d}"}
        self.values |= {"epoch": str(int(when.timestamp())), "lang": text["lang"], "title": html.escape(self.subject)}
        for name, template in (forms("defaults")["values"] | self.sender.get("values", {})).items():
            self.values[name] = self.fill(template)

    def choose_sender(self) -> dict[str, Any]:
        """Some senders are regional, and a bounce's wording may tell which server wrote it."""
        able = [s for s in senders(self.kind) if self.text["lang"] in s.get("languages", [self.text["lang"]])]
        return self.pick([s for s in able if "subject" in s and re.match(s["subject"], self.subject)] or able)

    def name_parties(self, suffix: str) -> None:
        name, local = " ".join(self.text["from_name"].split()), self.text["from_local"]
        words = [word for word in slug(name) if word != "the"][:2]
        if self.kind in ("letter", "business", "away"):
            words = words[-1:]
        if self.kind == "bounce" or len("".join(words)) < 4:
            words = ["".join(self.pick("bdfghklmnprstvz") + self.pick("aeiou") for _ in range(4))]
        brand = self.pick(["", "", "", "-"]).join(words)
        local = ".".join(re.findall(r"[A-Za-z0-9_+-]+", local)) or "info"
        self.values |= {"brand": brand, "domain": f"{brand}.{suffix}", "local": local, "alt": html.escape(name)}
        style = self.form("words")
        shown = encoded_words(name, self.charset, style)
        if name.isascii() and (not re.fullmatch(r"[\w ]+", name) or self.random() < self.sender["quotes"]):
            shown = '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'
        self.values |= {"name": shown, "subject": encoded_words(self.subject, self.charset, style)}
        named = ADDRESS.search(self.text["body"])
        self.values["failed"] = named[0] if named else f"office@{brand}.example"

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.random() * len(options))]

    def roll(self, chance: re.Match[str]) -> str:
        alphabet, _, count = chance[1].partition(" ")
        if alphabet in ALPHABETS and count.isdigit():
            return "".join([self.pick(ALPHABETS[alphabet]) for _ in range(int(count))])
        return self.pick(chance[1].split("|"))

    def fill(self, template: str | list[str], **more: str) -> str:
        """Values go in last, so that nothing in a text is taken for notation."""
        filled, rolled = template if isinstance(template, str) else self.pick(template), 1
        while rolled:
            filled, rolled = CHANCE.subn(self.roll, filled)
        return string.Template(filled).substitute(self.values, **more)

    def form(self, name: str, **more: str) -> str:
        return self.fill(self.sender[name], **more)

    def url(self, path: str) -> str:
        return self.form("url", path=path) if path.startswith("/") else path

    def plain(self) -> str:
        shape = self.pick(self.sender["plain_link"])
        body = LINK.sub(lambda link: self.fill(shape, text=link[1], url=self.url(link[2])), self.text["body"])
        return body + "\n"

    def page(self, signature: str) -> str:
        layout = self.sender["html"] | forms("layouts")[self.form("layout")]
        # Whatever a layout leaves to chance is the same all through one page.
        shapes = {name: self.fill(layout[name], text="\0", url="\1") for name in ("paragraph", "anchor", "button")}

        def anchor(link: re.Match[str], shape: str = "anchor") -> str:
            return shapes[shape].replace("\1", html.escape(self.url(html.unescape(link[2])))).replace("\0", link[1])

        blocks = []
        paragraphs = html.escape(self.text["body"], quote=False).split("\n\n")
        for paragraph in paragraphs:
            if shapes["button"] and (link := LINK.fullmatch(paragraph)) and len(link[1]) < 40:
                blocks.append(anchor(link, "button"))
            else:
                lines = LINK.sub(anchor, paragraph).replace("\n", layout["line_break"])
                blocks.append(shapes["paragraph"].replace("\0", lines))
        parts = {"home": html.escape(self.url("/")), "preview": LINK.sub(r"\1", paragraphs[0])}
        for name, template in forms("defaults")["pieces"].items():
            parts[name] = self.fill(template, **parts) if f"${name}" in layout["page"] else ""
        return self.fill(layout["page"], content=layout["between"].join(blocks) + signature, **parts)

    def text_part(self, subtype: str, content: str) -> bytes:
        charset = self.charset if fits(content, self.charset) else "utf-8"
        raw, encoding = content.encode(charset), self.form("encoding")
        if encoding in ("7bit", "8bit") and max(map(len, raw.split(b"\n"))) > 900:
            encoding = "quoted-printable"
        if encoding == "7bit" and not raw.isascii():
            encoding = "quoted-printable" if len(raw) < 1.3 * len(content) else "base64"
        if encoding == "base64":
            raw = base64.encodebytes(raw.replace(b"\n", b"\r\n"))
        elif encoding == "quoted-printable":
            raw = binascii.b2a_qp(raw)
        flowed = self.form("flowed") if subtype == "plain" else ""
        head = self.form("content_type", subtype=subtype, charset=charset) + flowed
        return f"Content-Type: {head}\nContent-Transfer-Encoding: {encoding}\n\n".encode() + raw

    def multipart(self, subtype: str, parts: list[bytes]) -> bytes:
        boundary = self.form("boundary")
        while any(boundary.encode() in part for part in parts):
            boundary = self.form("boundary")
        head = f"Content-Type: multipart/{subtype};{self.form('boundary_parameter', boundary=boundary)}\n\n"
        inside = b"".join(b"--%b\n%b\n" % (boundary.encode(), part) for part in parts)
        return (head + self.form("preamble")).encode() + inside + f"--{boundary}--\n".encode()

    def file(self, name: str) -> bytes:
        return self.fill(forms("defaults")["files"][name]).encode()

    def content(self) -> bytes:
        structure = self.form("structure")
        has_logo = structure != "plain" and self.kind in ("business", "away") and self.random() < self.sender["logos"]
        parts = [] if structure == "html" else [self.text_part("plain", self.plain())]
        if structure != "plain":
            parts.append(self.text_part("html", self.page(self.form("signature") if has_logo else "")))
        body = self.multipart("alternative", parts) if structure == "both" else parts[0]
        if has_logo:
            body = self.multipart('related; type="multipart/alternative"', [body, self.file("logo")])
        if report := self.sender["report"]:
            return self.multipart("report; report-type=delivery-status", [body, *map(self.file, report)])
        chance, names = forms("defaults")["attachments"].get(self.kind, (0, ""))
        if self.random() < chance:
            return self.multipart("mixed", [body, self.file(self.fill(names))])
        return body

    def message(self) -> bytes:
        thread = self.form("thread") if REPLY.match(self.subject) else ""
        lists = self.form("lists") if self.kind == "newsletter" else ""
        automatic = self.form("away" if self.kind == "away" else "automatic") if self.kind != "newsletter" else ""
        head = self.form("delivery") + self.form("headers", thread=thread, lists=lists, automatic=automatic)
        content = self.content()
        if "\nCONTENT\n" in head:  # This sender does not put the Content- headers last.
            about, _, content = content.partition(b"\n\n")
            head, content = head.replace("\nCONTENT\n", f"\n{about.decode()}\n"), b"\n" + content
        if self.sender["returned"]:
            content += b"\n" + self.form("returned").encode()
        return "".join(line + "\n" for line in head.split("\n") if line).encode() + content.removesuffix(b"\n") + b"\n"


def texts() -> list[Text]:
    lines = [line for path in sorted(TEXTS.glob("*.jsonl")) for line in path.read_bytes().splitlines()]
    return [json.loads(line) for line in lines if line.strip()]


def wrap(text: Text) -> bytes:
    """The same text always gives the same message. Lines end in LF, as in a mailbox."""
    return Wrapping(text).message()


def messages() -> list[bytes]:
    return [wrap(text) for text in texts()]
