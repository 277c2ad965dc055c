"""On random pages and style sheets, the words that spamd reads are those that Chromium shows."""

import itertools
import random
import re
from html import escape

from spamd.mail.reading import read
from tests.mail.messages import html
from tests.peers.chromium import chromium

TAGS = ["div", "section", "span", "b", "details"]
ATTRIBUTES = ["", "", "class=a", "class='b a'", "class=B", "id=c", "data-x=1", "hidden", "style='--v:none'", "open"]
COMPOUNDS = ["div", "span", "B", ".a", ".b", ".B", "#c", "div.a", "[data-x]", "[class~=b]", "span:first-child"]
COMPOUNDS += ["div:nth-child(2)", "b:last-of-type", "div:not(.a)", ":is(b, .b)", ":where(#c)", "section:has(> b)"]
DECLARATIONS = ["display:none", "display:block", "visibility:hidden", "visibility:visible", "display:none!important"]
DECLARATIONS += ["display:var(--v, block)", "--v:none", "--v:block"]
CONDITIONS = [
    "{}",
    "{}",
    "{}",
    "@media (max-width:9999px){{{}}}",
    "@media print{{{}}}",
    "@media (min-width:2000px){{{}}}",
]
SYNTAX = [";", ";display:none;", r";DISPLAY:\4e one;", ";display:block;", ";dis/**/play:none;", ";--x:", " url("]
SYNTAX += [*"()[]\"'\\\n", "/*", "*/", r"\41"]
SHOW = "all => all.map(page => (document.open(), document.write(page), document.close(), document.body.innerText))"


def random_page(chance):
    words = (f" w{number} " for number in itertools.count())

    def element(depth):
        tag = chance.choice(TAGS)
        inside = "".join(element(depth + 1) for _ in range(chance.randrange(4 - depth)))
        summary = f"<summary>{next(words)}</summary>" if tag == "details" else ""
        return f"<{tag} {chance.choice(ATTRIBUTES)}>{summary}{next(words)}{inside}</{tag}>"

    def rule():
        steps = [
            chance.choice(COMPOUNDS) + chance.choice([" ", " ", ">", " + ", "~"]) for _ in range(chance.randrange(3))
        ]
        selector = "".join(steps) + chance.choice(COMPOUNDS)
        return chance.choice(CONDITIONS).format(f"{selector}{{{chance.choice(DECLARATIONS)}}}")

    return f"<!doctype html><style>{''.join(rule() for _ in range(12))}</style>{''.join(element(0) for _ in range(4))}"


def page_of_odd_syntax(chance):
    style = "a:" + "".join(chance.choices(SYNTAX, k=chance.randrange(1, 7)))
    return f'<!doctype html><p style="{escape(style)}">w0'


def test_the_words_read_are_the_words_shown():
    chance = random.Random(6)
    pages = [random_page(chance) for _ in range(200)] + [page_of_odd_syntax(chance) for _ in range(600)]
    pages += [
        f"<!doctype html><style>p{{display:{ruled};a:{opener}}}</style><p style='display:{own}'>w0"
        for opener in "([\"'"
        for ruled, own in itertools.permutations(["none", "block"])
    ]
    with chromium() as browser:
        shown = browser.new_page(viewport={"width": 1000, "height": 800}).evaluate(
            SHOW,
            pages,
        )
    for page, text in zip(pages, shown, strict=True):
        assert read(html(page)).text.decode().split() == re.findall(r"w\d+", text), page
