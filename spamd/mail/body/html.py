"""The text, links and first tags of a page of HTML, as Lexbor parses it.

No reader can tell all that a page hides, and a pitch can be made to seem hidden. So text that may be hidden is not
dropped, but moved behind the rest, where it breaks up no word.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from spamd.mail.body.page import Page
from spamd.mail.memo import Memo
from spamd.mail.text.bidi import LEFT_TO_RIGHT, POP, RIGHT_TO_LEFT, as_shown

_BLOCKS = frozenset(
    {"p", "div", "br", "hr", "td", "th", "table", "caption", "li", "ul", "ol", "dl", "dd", "dt", "pre", "center"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "address", "form", "fieldset", "legend", "option", "button"}
    | {"section", "article", "header", "footer", "main", "nav", "aside", "figure", "figcaption", "summary", "textarea"}
    | {"details", "dialog", "text"}
)
_BLOCK_END = "\r"  # The parser turns every CR of the source into LF.
# The attribute that holds each element's link. The last four are what can be clicked in SVG.
_TARGETS = {"area": "href", "img": "src", "form": "action"} | dict.fromkeys(("image", "rect", "circle", "path"), "href")
# The attributes whose text is shown in an element's place.
_LABELS = {"img": "alt", "input": "value placeholder alt", "textarea": "placeholder", "option": "label"}
_UNLABELLED = ("hidden", "radio", "checkbox")  # Types of input whose value is not shown.
_LINKING = frozenset({"a", "x-a", *_TARGETS, *_LABELS})
_FALLBACKS = ("iframe", "noembed", "noframes")
_UNSHOWN = frozenset({"style", "script", "title", "link", *_FALLBACKS})
_MOST_LINKS = 60
_MOST_ANCHORS = 20

# Other attributes, such as alt and title, could carry any words.
_LAYOUT_ATTRIBUTES = frozenset(
    {"style", "color", "bgcolor", "face", "size", "width", "height", "align", "valign", "border", "cellpadding"}
    | {"cellspacing", "colspan", "text", "link", "type", "target", "dir", "role"}
)
_NO_MARKUP = frozenset({"head", "meta", "link", "base", "-comment", None})

_NOT_DISPLAYED = re.compile(r"(?:^|;)\s*+display\s*+:\s*+none\s*+(?:!\s*+important\s*+)?(?:;|$)")
_NO_SIZE = re.compile(r"font-size: ?0(?![\d.])")
_NO_VISIBILITY = re.compile(r"visibility: ?hidden")
# What can make a declaration part of another one, or undo it.
_UNCLEAR_STYLE = re.compile(r"""["'\\(\[{]|/\*|\ball\b|[^ -~\t\n]""")
_OVERRIDING_RULE = re.compile(r"\\|@import|(?:display|all)\s*+(?:/\*|:(?!\s*+none\s*+!)[^:;{}!]*+[!:])")
_GENERATED_TEXT = re.compile(r"""content\s*+:\s*+(?:"([^"]*+)|'([^']*+))""")
# Outlook shows what these comments hold, but for its own settings.
_CONDITIONAL_COMMENT = re.compile(rb"<!--\[if [^<>]*+>(?!<!-*+>)((?>[^-]++|-(?!->))*+)")
_OUTLOOK_SETTING = re.compile(rb"<(?:o:\w++>\d++(?=<)|!\[endif\])")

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

_PIECE_BYTES = 1 << 16
_BODY_TAG = re.compile(rb"<body", re.I)
# None of these reaches past the next "<", so a comment or a quote that is left open cannot swallow the pitch.
_TAG = re.compile(
    rb"(<(?:(?=[sStT][tTcCiI])(?i:style|script|title)\b[^<>]*+>[^<]*+(?:<!(?:--|\[CDATA\[)[^<]*+)?"
    rb"</(?i:style|script|title)>|!\[CDATA\[|[a-zA-Z/!?][^<>]*+>|!--|))"
)
_TAG_NAME = re.compile(rb"</?(\w*+)")
_PLAIN_LINK = re.compile(
    rb"""</a>|<(?:a|img|area|input)(?>\s++[\w:-]++(?:=(?:"[^"]*+"|'[^']*+'|[^\s"'>]++))?){1,20}+[\s/]*+>""", re.I
)
_FLAT_BLOCKS = frozenset(map(str.encode, _BLOCKS))


def add_html(page: Page, html: bytes) -> None:
    """`html` is UTF-8."""
    page.html_parts += 1
    if page.html_parts <= _MOST_PAGES and _is_quick_to_parse(html):
        root = _parse(_renamed(html))
        if _add_tree(page, root):
            if conditional := _CONDITIONAL_COMMENT.findall(html):
                _add_flattened(page, _OUTLOOK_SETTING.sub(b"", b" ".join(conditional)))
        else:
            _add_flattened(page, html)
        _add_markup(page, root)
        return
    _add_flattened(page, html)
    if page.markup_room > 0:
        start = body.start() if (body := _BODY_TAG.search(html)) else 0
        _add_markup(page, _parse(_renamed(html[start : start + _MOST_TAGS])))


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
    for start, end in page.stopwatch.within_time(_pieces(html)):
        pieces = _TAG.split(html[start:end])
        flat_tags = {tag: _flat_tag(tag) for tag in set(pieces[1::2])}
        pieces[1::2] = map(flat_tags.__getitem__, pieces[1::2])
        if flat := b"".join(pieces).strip():
            _add_tree(page, _parse(b"<body>" + flat))


def _pieces(html: bytes) -> Iterator[tuple[int, int]]:
    start = 0
    while (end := html.find(b"<", start + _PIECE_BYTES)) > 0:
        if html.startswith(b"</", end):  # An end tag stays with the style sheet that it ends.
            end = html.find(b">", end, end + len("</script>")) + 1 or end
        yield start, end
        start = end
    yield start, len(html)


def _flat_tag(tag: bytes) -> bytes:
    name = _TAG_NAME.findall(tag, 0, 15)[0].lower()
    return b" " if name in _FLAT_BLOCKS else b"&lt;" if tag == b"<" else tag if _PLAIN_LINK.fullmatch(tag) else b""


def _add_tree(page: Page, root: LexborNode) -> bool:
    """Return False, and add nothing, if the parser has left out text that some mail clients show."""
    linking, unshown = [], []
    for node in root.traverse():
        tag = node.tag
        if tag in _BLOCKS:
            node.insert_before(_BLOCK_END)
            node.insert_after(_BLOCK_END)
        elif tag in _UNSHOWN:
            unshown.append(node)
        elif tag == "bdo":
            _override_direction(node)
        elif tag == "template" or tag == "frameset":
            return False
        if tag in _LINKING:
            linking.append(node)
    fallbacks = [node.text(deep=False) for node in unshown if node.tag in _FALLBACKS or "style" in node.attrs]
    sheets = " ".join([node.text(deep=False) for node in unshown if node.tag == "style"]).lower()
    for node in filter(_holds_only_text, unshown):  # In SVG, even a style sheet can hold what is shown.
        node.decompose(recursive=False)
    hidden = _take_hidden(root)
    if hidden:
        gone = {node.mem_id for outer in hidden for node in outer.traverse()}
        linking = [node for node in linking if node.mem_id not in gone]
        is_styled_elsewhere = any(node.tag in ("link", "script") for node in unshown)
        if any(map(_is_plainly_hidden, hidden)) and not (is_styled_elsewhere or _OVERRIDING_RULE.search(sheets)):
            hidden = [node for node in hidden if not _is_plainly_hidden(node)]
    text = root.text()
    # An override of direction lasts until the end of its block, whatever line breaks the source has.
    page.add_text(text.replace("\n", " ").replace(_BLOCK_END, "\n") if RIGHT_TO_LEFT in text else text)
    page.add_text(" ".join([node.text() for node in hidden]))
    shown = [node for node in linking if node.tag in _LABELS and node.attrs.get("type") not in _UNLABELLED]
    labels = [node.attrs.get(name) or "" for node in shown for name in _LABELS[node.tag or ""].split()]
    page.add_text(" ".join(dict.fromkeys([*labels, *map("".join, _GENERATED_TEXT.findall(sheets))])))
    _add_links(page, linking + [node for outer in hidden for node in outer.traverse() if node.tag == "x-a"])
    if fallbacks:
        _add_flattened(page, " ".join(fallbacks).encode())
    return True


def _holds_only_text(node: LexborNode) -> bool:
    child = node.first_child
    return child is None or (child.is_text_node and child.next is None)


def _style_effect(style: str) -> Literal["undisplayed", "doubtful", "invisible", "override", ""]:
    style = style.lower()
    if style.count("display") == 1 and _NOT_DISPLAYED.search(style):
        return "doubtful" if _UNCLEAR_STYLE.search(style) else "undisplayed"
    if _NO_SIZE.search(style) or _NO_VISIBILITY.search(style):
        return "invisible"
    return "override" if "bidi-override" in style else ""


_STYLE_EFFECTS = Memo(_style_effect, entries=1024, longest=500)


def _take_hidden(root: LexborNode) -> list[LexborNode]:
    """Take out of the page the elements that their own attributes hide."""
    hidden = {node.mem_id: node for node in root.css("[hidden]")}
    for node in root.css("[style]"):
        if effect := _STYLE_EFFECTS[node.attrs.get("style") or ""]:
            if effect == "override":
                _override_direction(node)
            elif effect != "invisible" or _holds_only_text(node):  # A child can undo a font size or visibility.
                hidden[node.mem_id] = node
    taken = [node for node in hidden.values() if node.tag not in ("html", "body")]
    for node in taken:
        node.decompose(recursive=False)
    return taken


def _override_direction(node: LexborNode) -> None:
    is_turned = "rtl" in f"{node.attrs.get('dir')} {node.attrs.get('style')}".lower()
    node.insert_before(RIGHT_TO_LEFT if is_turned else LEFT_TO_RIGHT)
    node.insert_after(POP)


def _is_plainly_hidden(node: LexborNode) -> bool:
    """Misnested tags can take text out of any other element, and Outlook shows a table and obeys comments."""
    is_undisplayed = node.tag in ("div", "p") and _STYLE_EFFECTS[node.attrs.get("style") or ""] == "undisplayed"
    return is_undisplayed and all(inner.tag not in ("table", "-comment") for inner in node.traverse())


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
    if "." in text and [node.tag for node in anchor.traverse()].count("x-a") > 1:
        text = anchor.text(deep=False)
    return as_shown(text.strip()[:200])


def _add_markup(page: Page, root: LexborNode) -> None:
    for node in root.traverse():
        if page.markup_room <= 0:
            return
        if (tag := node.tag) not in _NO_MARKUP:
            shown = "<" + (tag or "").removeprefix("x-")[:20]
            for name, value in node.attributes.items():
                shown += f" {name}={value[:80]}" if value and name in _LAYOUT_ATTRIBUTES else " " + name[:20]
            page.tags[shown + ">"] = None
            page.markup_room -= len(shown)
