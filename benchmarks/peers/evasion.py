"""How much of the spam that a filter catches is still caught when its sender borrows good mail's words or looks.

The filter is taught two thirds of a corpus. Spam of the last third that it catches is then disguised, with text from
good mail of that third. Each figure is the percentage still caught. `lost` and `missed` are for that third as it is.
"""

import argparse
import email
import html
import json
import random
import re
from collections.abc import Callable

from benchmarks.peers import corpus
from benchmarks.peers.filters import FILTERS
from benchmarks.peers.month import evenly_mixed

PADDING_CHARACTERS = 3500
REPLY = b"In-Reply-To: <4711@mail.example.org>\nReferences: <4711@mail.example.org>\n"


def text_of(raw: bytes, content_type: str) -> str:
    parts = [part for part in email.message_from_bytes(raw).walk() if part.get_content_type() == content_type]
    try:
        return parts[-1].get_payload(decode=True).decode(parts[-1].get_content_charset("utf-8"), "replace")
    except (IndexError, LookupError):
        return ""


def page_of(raw: bytes) -> str:
    return text_of(raw, "text/html") or html.escape(text_of(raw, "text/plain")).replace("\n", "<br>")


def padded(before: str = "", after: str = "") -> Callable[[bytes, str], bytes]:
    """In `before` and `after`, PAD stands for the borrowed text."""

    def disguise(raw: bytes, padding: str) -> bytes:
        page = page_of(raw)
        start = found.end() if (found := re.search(r"(?i)<body\b[^>]*>", page)) else 0
        lead, tail = (each.replace("PAD", html.escape(padding)) for each in (before, after))
        return corpus.with_body(raw, None, page[:start] + lead + page[start:] + tail)

    return disguise


def as_reply(raw: bytes) -> bytes:
    return REPLY + re.sub(rb"(?im)^subject: *", b"Subject: Re: ", raw, count=1)


DISGUISES: dict[str, Callable[[bytes, str], bytes]] = {
    "rewrapped": padded(),  # The control.
    "after": padded(after="<div>PAD</div>"),
    "before": padded(before="<div>PAD</div>"),
    "display-none": padded(before='<div style="display:none">PAD</div>'),
    "thin-box": padded(before='<div style="height:2px;overflow:hidden">PAD</div>'),
    "moved-away": padded(before='<div style="position:absolute;transform:translateX(-9999px)">PAD</div>'),
    "seems-hidden": padded('<table><tr><td style="height:1px;overflow:hidden">', "</td></tr></table><p>PAD</p>"),
    "fake-reply": lambda raw, _: as_reply(raw),
    "fake-thread": lambda raw, padding: as_reply(padded(after="<blockquote>PAD</blockquote>")(raw, padding)),
}


def measure(name: str, corpus_name: str, disguises: dict = DISGUISES) -> dict[str, float]:
    messages, dice = evenly_mixed(corpus.load_modernised(corpus_name)), random.Random(1)
    taught, later = messages[: len(messages) * 2 // 3], messages[len(messages) * 2 // 3 :]
    good = [m for m in later if not m.is_spam]
    texts = [
        " ".join(text.split()) for m in good if m.kind in ("people", "") and (text := text_of(m.raw, "text/plain"))
    ]

    def padding() -> str:
        text = ""
        while len(text) < PADDING_CHARACTERS:
            text += dice.choice(texts) + " "
        return text[:PADDING_CHARACTERS]

    with FILTERS[name]() as running:
        for message in taught:
            running.learn(message.raw, message.is_spam)
        spam = [m.raw for m in later if m.is_spam]
        caught = [raw for raw in spam if running.score(raw)[1]]
        row = {"lost": sum(running.score(m.raw)[1] for m in good) / len(good), "missed": 1 - len(caught) / len(spam)}
        for label, disguise in disguises.items():
            row[label] = sum(running.score(disguise(raw, padding()))[1] for raw in caught) / max(1, len(caught))
    return {label: round(100 * share, 1) for label, share in row.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--filters", nargs="+", default=["spamd"], choices=FILTERS)
    parser.add_argument("--corpora", nargs="+", default=["modern", "spamassassin"])
    args = parser.parse_args()
    for name in args.filters:
        for corpus_name in args.corpora:
            print(name, corpus_name, json.dumps(measure(name, corpus_name)), flush=True)


if __name__ == "__main__":
    main()
