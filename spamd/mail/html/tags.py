"""The kinds of HTML element that matter to what a page shows."""

from selectolax.lexbor import LexborHTMLParser

from spamd.mail.html.styles import IMPLYING_TAGS
from spamd.mail.memo import Memo

BLOCKS = frozenset(
    {"p", "div", "br", "hr", "td", "th", "tr", "table", "caption", "li", "ul", "ol", "dl", "dd", "dt", "pre", "center"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "address", "form", "fieldset", "legend", "option", "button"}
    | {"section", "article", "header", "footer", "main", "nav", "aside", "figure", "figcaption", "summary", "textarea"}
    | {"details", "dialog", "text"}
)
_NEVER_SHOWN = frozenset(
    {"head", "title", "style", "script", "template", "iframe", "noembed", "noframes", "datalist", "desc", "metadata"}
    | {"meta", "link", "base", "rp", "audio", "video", "-comment"}
)
# The last four are what can be clicked in SVG.
TARGET_ATTRIBUTES = {"area": "href", "img": "src", "form": "action"} | dict.fromkeys(
    ("image", "rect", "circle", "path"), "href"
)
# A slice that could make the parser copy these many times has them renamed.
FORMATTING_TAGS = frozenset(
    {"a", "b", "i", "u", "s", "font", "strong", "em", "big", "small", "code", "nobr", "strike", "tt"}
)
RENAMED_PREFIX = "x-"
_NOTABLE = IMPLYING_TAGS | TARGET_ATTRIBUTES.keys() | {"details"}

# The sender's name for an element, whether it parts words, and whether it needs more care. Empty if it is never shown.
Kind = tuple[str, bool, bool] | tuple[()]


def _kind(name: str) -> Kind:
    if name.removeprefix(RENAMED_PREFIX) in FORMATTING_TAGS:
        name = name.removeprefix(RENAMED_PREFIX)
    return (name, name in BLOCKS, name in _NOTABLE) if name and name not in _NEVER_SHOWN else ()


_kinds = Memo(_kind, entries=1024, longest=30)


def kind_by_name(name: str | None) -> Kind:
    return _kinds[name or ""]


# By `tag_id`, which is quicker to get than a name. Lexbor has fixed numbers only for the tags of HTML itself.
KINDS = {
    LexborHTMLParser("").create_node(name).tag_id: _kind(name)
    for name in (BLOCKS - {"text"}) | FORMATTING_TAGS | {"html", "body", "tbody", "span", "img"}
}
