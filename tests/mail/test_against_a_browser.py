"""On random tag soup, spamd reads every word that Chromium shows."""

import random
import re

from spamd.mail.reading import read
from tests.mail.messages import html
from tests.peers.chromium import chromium

TAGS = ["div", "div", "p", "p", "span", "b", "a", "font", "table", "td", "li", "svg", "button", "select", "form", "h1"]
TAGS += ["style", "title", "textarea", "iframe", "details", "body", "math", "nobr"]
STYLES = ["display:none", "display:none", "display:none;display:block", "a:(;display:none;)", "font-size:0"]
ATTRIBUTES = ["", "", "hidden", *(f'style="{style}"' for style in STYLES)]
OTHERS = ["<!--", "-->", "<style>p{display:block!important}</style>", "<br>"]
SHOW = "all => all.map(page => (document.open(), document.write(page), document.close(), document.body.innerText))"


def random_page(chance):
    def piece():
        tag = chance.choice(TAGS)
        start = f"<{tag} {chance.choice(ATTRIBUTES)}>"
        return chance.choices([start, f"</{tag}>", chance.choice(OTHERS)], [6, 4, 0.5])[0]

    return "<body>" + "".join(f"{piece()} w{number} " for number in range(12))


def test_every_word_that_is_shown_is_read():
    chance = random.Random(6)
    pages = [random_page(chance) for _ in range(800)]
    with chromium() as browser:
        shown = browser.new_page().evaluate(SHOW, pages)
    for page, text in zip(pages, shown, strict=True):
        # A body that is not displayed gives its source as its text.
        if not re.search("<body [hs]", page):
            assert set(re.findall(r"w\d+", text)) <= set(read(html(page)).text.decode().split()), page
