"""The text, links and first tags of a page of HTML, as Lexbor parses it.

No reader can tell all that a page hides, and a pitch can be made to seem hidden. So text that may be hidden is not
dropped, but moved behind the rest, where it breaks up no word.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from spamd.mail.body.page import Page
from spamd.mail.text.bidi import LEFT_TO_RIGHT, POP, RIGHT_TO_LEFT, as_shown

_BLOCKS = frozenset(
    {"p", "div", "br", "hr", "td", "th", "tr", "table", "caption", "li", "ul", "ol", "dl", "dd", "dt", "pre", "center"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "address", "form", "fieldset", "legend", "option", "button"}
    | {"section", "article", "header", "footer", "main", "nav", "aside", "figure", "figcaption", "summary", "textarea"}
    | {"details", "dialog", "text"}
)
# The parser turns every CR into LF, so this can mean the end of a block.
_BLOCK_END = "\r"
# The last four are what can be clicked in SVG.
_TARGETS = {"area": "href", "img": "src", "form": "action"} | dict.fromkeys(("image", "rect", "circle", "path"), "href")
_LINKING_ELEMENTS = ",".join(["a", "x-a", *_TARGETS])
_FALLBACKS = ("iframe", "noembed", "noframes")
_UNUSUAL_ELEMENTS = ",".join(["style", "script", "title", "link", "template", "frameset", *_FALLBACKS])
_MOST_LINKS = 60
_MOST_ANCHORS = 20

# Other attributes, such as alt and title, could carry any words.
_LAYOUT_ATTRIBUTES = frozenset(
    {"style", "color", "bgcolor", "face", "size", "width", "height", "align", "valign", "border", "cellpadding"}
    | {"cellspacing", "colspan", "text", "link", "type", "target", "dir", "role"}
)
_LAYOUT_CHARACTERS = 80
_NO_MARKUP = frozenset({"head", "meta", "link", "base", "-comment", None})

_STYLE_WORDS = ("display:none", "display: none", "font-size:0", "font-size: 0", "hidden", "bidi-override")
_STYLED = ",".join(["[hidden]", "bdo", *[f'[style*="{word}" i]' for word in _STYLE_WORDS]])
_NOT_DISPLAYED = re.compile(r"(?:^|;)\s*+display\s*+:\s*+none\s*+(?:!\s*+important\s*+)?(?:;|$)")
_INVISIBLE = re.compile(r"font-size\s*+:\s*+0(?![\d.])|visibility\s*+:\s*+hidden")
# What can make a declaration part of another one, or undo it.
_UNCLEAR_STYLE = re.compile(r"""["'\\(\[{]|/\*|\ball\b|[^ -~\t\n]""")
_OVERRIDING_RULE = re.compile(r"\\|@import|(?:display|all)\s*+(?:/\*|:(?!\s*+none\s*+!)[^:;{}!]*+[!:])")

# Outlook shows what these comments hold.
_CONDITIONAL_COMMENT = re.compile(rb"<!--\[if [^<>]*+>(?!<!-*+>)((?>[^-]++|-(?!->))*+)")
_OFFICE_SETTINGS = re.compile(rb"<o:\w++>\d++(?=<)|<!\[endif\]")

# Lexbor's time is quadratic in nesting and in attributes. Within these limits, a page takes 0.1 seconds at worst.
_MOST_TAGS = 3000
_MOST_WORDS = 8000
_MOST_COPIED_BYTES = 100_000_000  # In a table, each tag can make it copy all the text so far.
_MOST_PAGES = 2
_WORD_BREAKS = bytes(byte in b" \t\n\r\f/\"'<" for byte in range(256))
# An open formatting tag is copied into every later paragraph, which can take gigabytes. Under another name it is not.
_FORMATTING_TAG = re.compile(
    rb"(</?)(?=[abiusABIUS][\s/>]|[fsebcntFSEBCNT][otmiOTMI](?i:nt|rong|g|all|de|br|rike|)[\s/>])"
)
_RENAMED = {b"<": b"<x-", b"</": b"</x-"}

_FLAT_BYTES = 1 << 16
_BODY_TAG = re.compile(rb"<body", re.I)
_CODE = re.compile(rb"<(?:(style|script|title)\b[^<>]*+>\s*+(?:<!--)?[^<]*+</\1\s*+>|!--(?![^<>]*+>))", re.I)
_STRAY_BRACKET = re.compile(rb"<(?![a-zA-Z/!?][^<>]*+>)")
_BLOCK_TAG = re.compile(rb"</?(?:%b)(?=[\s/>])[^>]*+>" % "|".join(sorted(_BLOCKS)).encode(), re.I)
_NO_LINK_TAG = re.compile(
    rb"""<(?!/a>|(?:a|img|area)(?>\s++[\w:-]++(?:=(?:"[^">]*+"|'[^'>]*+'|[^\s"'>]++))?){1,20}+[\s/]*+>)[^>]*+>""", re.I
)


def add_html(page: Page, html: bytes) -> None:
    """`html` is UTF-8."""
    page.html_parts += 1
    if page.html_parts > _MOST_PAGES or not _is_quick_to_parse(html):
        if page.markup_room > 0:
            start = body.start() if (body := _BODY_TAG.search(html)) else 0
            _add_markup(page, _parse(_renamed(html[start : start + _MOST_TAGS])))
        _add_flattened(page, html)
        return
    root = _parse(_renamed(html))
    unusual = root.css(_UNUSUAL_ELEMENTS)
    # Mail clients differ on these two, and the parser leaves out what they hold.
    if any(node.tag in ("template", "frameset") for node in unusual):
        _add_flattened(page, html)
    else:
        # Some clients show these, and others do not.
        fallbacks = [
            node.text(deep=False).encode() for node in unusual if node.tag in _FALLBACKS or "style" in node.attrs
        ]
        fallbacks += _CONDITIONAL_COMMENT.findall(html)
        may_be_restyled = any(map(_may_restyle, unusual))
        for node in filter(_holds_only_text, unusual):  # In SVG, even a style sheet can hold what is shown.
            node.decompose(recursive=False)
        _add_tree(page, root, may_be_restyled)
        if fallbacks:
            _add_flattened(page, _OFFICE_SETTINGS.sub(b"", b" ".join(fallbacks)))
    _add_markup(page, root)


def _is_quick_to_parse(html: bytes) -> bool:
    tags = len(html) - len(html.replace(b"<", b""))  # Quicker than count().
    if tags > _MOST_TAGS or tags * len(html) > _MOST_COPIED_BYTES:
        return False
    if len(html) <= 3 * _MOST_WORDS:
        return True
    breaks = np.frombuffer(html.translate(_WORD_BREAKS), np.bool_)
    return int(np.count_nonzero(breaks[:-1] > breaks[1:])) <= _MOST_WORDS


def _renamed(html: bytes) -> bytes:
    pieces = _FORMATTING_TAG.split(html)
    pieces[1::2] = map(_RENAMED.__getitem__, pieces[1::2])
    return b"".join(pieces)


def _parse(html: bytes) -> LexborNode:
    root = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS).root
    assert root is not None  # The parser supplies <html>.
    return root


def _add_flattened(page: Page, html: bytes) -> None:
    """Take out every tag but links and pictures, so that nothing is nested and nothing hidden."""
    for piece in page.stopwatch.within_time(_pieces(html)):
        flat = _STRAY_BRACKET.sub(b"&lt;", _CODE.sub(b"", piece))
        flat = _NO_LINK_TAG.sub(b"", _BLOCK_TAG.sub(b" ", flat))
        if flat.strip():
            _add_tree(page, _parse(b"<body>" + flat), True)


def _pieces(html: bytes) -> Iterator[memoryview]:
    start = 0
    while start < len(html):
        # An end tag stays with the style sheet that it ends.
        end = html.find(b"<", start + _FLAT_BYTES)
        if end >= 0 and html.startswith(b"</", end):
            end = html.find(b"<", end + 1)
        end = len(html) if end < 0 else end
        yield memoryview(html)[start:end]
        start = end


def _add_tree(page: Page, root: LexborNode, may_be_restyled: bool) -> None:
    for node in [node for node in root.traverse() if node.tag in _BLOCKS]:
        node.insert_before(_BLOCK_END)
        node.insert_after(_BLOCK_END)
    doubtful = _take_hidden(root, may_be_restyled)
    linking = root.css(_LINKING_ELEMENTS)
    _add_links(page, linking)
    for node in doubtful:
        _add_links(page, node.css("x-a"))
    text = root.text()
    # An override of direction lasts until the end of its block, whatever line breaks the source has.
    page.add_text(text.replace("\n", " ").replace(_BLOCK_END, "\n") if RIGHT_TO_LEFT in text else text)
    page.add_text(" ".join([node.text() for node in doubtful]))
    page.add_text(" ".join(dict.fromkeys([node.attrs.get("alt") or "" for node in linking if node.tag == "img"])))


def _may_restyle(node: LexborNode) -> bool:
    if node.tag == "style":
        return _OVERRIDING_RULE.search(node.text(deep=False).lower()) is not None
    return node.tag in ("link", "script")


def _holds_only_text(node: LexborNode) -> bool:
    child = node.first_child
    return child is None or (child.is_text_node and child.next is None)


def _take_hidden(root: LexborNode, may_be_restyled: bool) -> list[LexborNode]:
    """Remove the elements that their own attributes hide, and return those that some client may yet show."""
    doubtful = []
    for node in reversed({node.mem_id: node for node in root.css(_STYLED)}.values()):  # Innermost first.
        attributes = node.attributes
        style = (attributes.get("style") or "").lower()
        is_undisplayed = "display" in style and style.count("display") == 1 and _NOT_DISPLAYED.search(style)
        if node.tag in ("html", "body"):
            continue
        if is_undisplayed or "hidden" in attributes or (_INVISIBLE.search(style) and _holds_only_text(node)):
            # Misnested tags can take text out of other elements, and Outlook shows a table inside a hidden block.
            is_plain = node.tag in ("div", "p") and not _UNCLEAR_STYLE.search(style) and node.css_first("table") is None
            if may_be_restyled or not (is_undisplayed and is_plain):
                doubtful.append(node)
            node.decompose(recursive=False)
        elif node.tag == "bdo" or "bidi-override" in style:
            is_turned = "rtl" in style or (attributes.get("dir") or "").lower() == "rtl"
            node.insert_before(RIGHT_TO_LEFT if is_turned else LEFT_TO_RIGHT)
            node.insert_after(POP)
    return doubtful[::-1]


def _add_links(page: Page, linking: Iterable[LexborNode]) -> None:
    for node in linking:
        if len(page.links) >= _MOST_LINKS:
            return
        tag, attributes = node.tag or "", node.attrs
        if tag in _TARGETS:
            page.links[attributes.get(_TARGETS[tag]) or ""] = None
        elif node.first_child and (target := attributes.get("href") or attributes.get("xlink:href")):
            page.links[target] = None
            if len(page.anchors) < _MOST_ANCHORS:
                page.anchors.append((target, _link_text(node)))


def _link_text(anchor: LexborNode) -> str:
    text = anchor.text()
    # A link that is never closed holds the later ones, where a browser would end it.
    if "." in text and len(anchor.css("x-a")) > 1:
        text = anchor.text(deep=False)
    return as_shown(text.strip()[:200])


def _add_markup(page: Page, root: LexborNode) -> None:
    for node in root.traverse():
        if page.markup_room <= 0:
            return
        if (tag := node.tag) not in _NO_MARKUP:
            shown = "<" + (tag or "").removeprefix("x-")[:20]
            for name, value in node.attributes.items():
                shown += (
                    f" {name}={value[:_LAYOUT_CHARACTERS]}" if value and name in _LAYOUT_ATTRIBUTES else " " + name[:20]
                )
            page.tags[shown + ">"] = None
            page.markup_room -= len(shown)
