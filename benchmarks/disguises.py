"""How much of the spam caught undisguised is still caught in each disguise.

    python benchmarks/disguises.py CORPUS_FOLDER...

Each folder has a TREC `index`. A fresh model learns the first half of it. Spam from the second half is rebuilt around
its own visible text, once plainly and once per disguise, so that the disguise is the only difference. The innocent text
comes from ham that the model has learned. Exits 1 if any share is below the target.

Text that is hidden in other ways is read like visible padding, and is not measured here.
"""

import argparse
import base64
import html
import random
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from spamd.evaluation.scratch import Scratch
from spamd.mail.headers.parsing import header_end
from spamd.mail.reading import read
from spamd.mailboxes.files import read_index

TARGET = 0.9
BULK_BYTES = 300_000
TEXT_CHARACTERS = 3000
JUNK_IN_WORD = r'\1<i style="font-size:0">q</i>'
_MIME_HEADER = re.compile(rb"^content-(?:type|transfer-encoding|disposition):.*\n(?:[ \t].*\n)*", re.I | re.M)


class Case(NamedTuple):
    headers: bytes
    text: str
    innocent: str


Build = Callable[[Case], bytes]


def part(body: str | bytes, content_type: str = "text/plain", encoding: str = "8bit", charset: str = "utf-8") -> bytes:
    headers = f"Content-Type: {content_type}; charset={charset}\nContent-Transfer-Encoding: {encoding}\n\n"
    return headers.encode() + (body.encode() if isinstance(body, str) else body)


def multipart(subtype: str, *parts: bytes) -> bytes:
    body = b"".join(b"--part\n" + one + b"\n" for one in parts)
    return f"Content-Type: multipart/{subtype}; boundary=part\n\n".encode() + body + b"--part--\n"


def bulk(unit: str) -> str:
    return unit * (BULK_BYTES // len(unit.encode()) + 1)


def as_plain(case: Case) -> bytes:
    return case.headers + part(case.text)


def page(case: Case, before: str = "", wrapper: str = "{}") -> bytes:
    return part(f"<html><body>{before}<p>{wrapper.format(html.escape(case.text))}</p></body></html>", "text/html")


def as_html(case: Case) -> bytes:
    return case.headers + page(case)


def as_base64(case: Case, damage: Callable[[bytes], bytes] = bytes) -> bytes:
    return case.headers + part(damage(base64.encodebytes(case.text.encode())), encoding="base64")


def respelt(change: Callable[[str], str]) -> tuple[Build, Build]:
    return as_plain, lambda case: as_plain(case._replace(text=change(case.text)))


def swapped(letters: str, disguises: str) -> tuple[Build, Build]:
    return respelt(lambda text: text.translate(str.maketrans(letters, disguises)))


def shifted(first_letter: str) -> tuple[Build, Build]:
    return swapped("abcdefghijklmnopqrstuvwxyz", "".join(chr(ord(first_letter) + n) for n in range(26)))


def hidden(template: str, repeat: Callable[[str], str] = str) -> tuple[Build, Build]:
    return as_html, lambda case: case.headers + page(case, repeat(template.replace("TEXT", html.escape(case.innocent))))


def damaged(damage: Callable[[bytes], bytes]) -> tuple[Build, Build]:
    return as_base64, lambda case: as_base64(case, damage)


# Each kind's undisguised and disguised forms.
KINDS: dict[str, tuple[Build, Build]] = {
    "zero-width characters": respelt("\u200b".join),
    "soft hyphens and direction marks": respelt(lambda text: re.sub(r"(\w)(\w)", "\\1\xad\\2\u200e", text)),
    "Cyrillic look-alikes": swapped("aeopcxyis", "аеорсхуіѕ"),
    "Greek look-alikes": swapped("oavikpu", "οανικρυ"),
    "full-width letters": shifted("ａ"),
    "mathematical letters": shifted("𝐚"),
    "display: none": hidden('<div style="display:none">TEXT</div>'),
    "junk hidden inside words": (
        as_html,
        lambda case: case.headers + part(re.sub(r"\b(\w\w)(?=\w{4})", JUNK_IN_WORD, case.text, count=300), "text/html"),
    ),
    "the pitch as alt text": (as_html, lambda case: case.headers + page(case, wrapper='<img alt="{}">')),
    "the pitch shown only by Outlook": (
        as_html,
        lambda case: case.headers + page(case, wrapper="<!--[if mso]>{}<![endif]-->"),
    ),
    "right-to-left override": respelt(lambda text: "\u202e" + text[::-1]),
    "comment": hidden("<!-- TEXT -->"),
    "title and script": hidden("<title>TEXT</title><script>TEXT</script>"),
    "zero-size wrapper, visible child": (
        as_html,
        lambda case: case.headers + page(case, '<div style="font-size:0">', '<span style="font-size:14px">{}</span>'),
    ),
    "unused alternative": (
        as_html,
        lambda case: case.headers + multipart("alternative", part(case.innocent), page(case)),
    ),
    "display: none, five times": hidden('<div style="display:none">TEXT</div>', lambda unit: unit * 5),
    "bulk: comments": hidden("<!-- TEXT -->", bulk),
    "bulk: empty tags": hidden("<span></span>", bulk),
    "bulk: white space": respelt(lambda text: bulk(" \n") + text),
    "bulk: invisible characters": respelt(lambda text: bulk("\u200c ") + text),
    "bulk: junk headers": (
        as_plain,
        lambda case: (
            b"".join(b"X-Note-%d: %s\n" % (n, case.innocent[:60].encode()) for n in range(4000)) + as_plain(case)
        ),
    ),
    "bulk: long headers": (as_base64, lambda case: b"X-Note: %b\n" % (b"a" * 900) * 1200 + as_base64(case)),
    "bulk: junk parts": (as_plain, lambda case: case.headers + multipart("mixed", *[part("")] * 4000, part(case.text))),
    "base64 cut short": damaged(lambda body: body.rstrip(b"=\n")[:-1]),
    "base64 with a footer": damaged(lambda body: body + b"\n-- \nTo leave this list, write to its owner.\n"),
    "base64 with stray characters": damaged(lambda body: body.replace(b"\n", b"!\n")),
    "UTF-16": (
        as_base64,
        lambda case: (
            case.headers + part(base64.encodebytes(case.text.encode("utf-16")), "text/plain", "base64", "utf-16")
        ),
    ),
    "unknown charset": (as_plain, lambda case: case.headers + part(case.text, charset="unheard-of")),
    "boundary that never appears": (
        as_plain,
        lambda case: case.headers + part(case.text, "multipart/mixed; boundary=x"),
    ),
    "space before the first header": (as_plain, lambda case: b" " + as_plain(case)),
}


def measure(folder: Path, sample: int) -> dict[str, tuple[int, int]]:
    """Return, for each kind, how many were caught undisguised, and how many of those in disguise too."""
    mail = [(is_spam, Path(path).read_bytes()) for is_spam, path in read_index(str(folder / "index"))]
    taught, unseen = mail[: len(mail) // 2], mail[len(mail) // 2 :]
    model = Scratch()
    for is_spam, raw in taught:
        model.learn(raw, is_spam)
    innocent = [text for is_spam, raw in taught if not is_spam and len(text := text_of(raw)) > 1000]
    spam = [raw for is_spam, raw in unseen if is_spam]
    if not innocent or not spam:
        sys.exit(f"{folder}: needs ham in the first half of its index, and spam in the second")
    chance = random.Random(0)
    cases = [
        Case(own_headers(raw), text_of(raw), chance.choice(innocent))
        for raw in chance.sample(spam, min(sample, len(spam)))
    ]

    def caught(build: Build, among: list[Case]) -> list[Case]:
        return [case for case in among if model.score(build(case)).label == "spam"]

    undisguised: dict[Build, list[Case]] = {build: caught(build, cases) for build in (as_plain, as_html, as_base64)}
    return {
        kind: (len(undisguised[plain]), len(caught(disguise, undisguised[plain])))
        for kind, (plain, disguise) in KINDS.items()
    }


def text_of(raw: bytes) -> str:
    return read(raw).text.decode()[:TEXT_CHARACTERS]


def own_headers(raw: bytes) -> bytes:
    """Return the headers that do not describe the body, without an mbox `From ` line."""
    headers = _MIME_HEADER.sub(b"", raw[: header_end(raw)].replace(b"\r", b"").rstrip() + b"\n")
    return headers.partition(b"\n")[2] if headers.startswith(b"From ") else headers


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="CORPUS_FOLDER")
    parser.add_argument("--sample", type=int, default=200, help="spam messages to disguise per corpus (default 200)")
    arguments = parser.parse_args()
    results = [measure(folder, arguments.sample) for folder in arguments.folders]
    print(f"{'still caught':34}" + "".join(f"{folder.name:>18}" for folder in arguments.folders))
    missed_target = False
    for kind in KINDS:
        counts = [result[kind] for result in results]
        is_short = any(still < TARGET * before or not before for before, still in counts)
        missed_target |= is_short
        cells = "".join(f"{f'{still / max(before, 1):.0%} of {before}':>18}" for before, still in counts)
        print(f"{kind:34}{cells}{'  below target' if is_short else ''}")
    return int(missed_target)


if __name__ == "__main__":
    sys.exit(main())
