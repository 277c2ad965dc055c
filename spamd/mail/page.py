"""What a reader sees of a message's text and HTML parts: words, link targets and the tags that shape them."""

import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from spamd.mail.bounding import DIRECT_CHARACTERS, Thinner, without_copying
from spamd.mail.colours import BLUE
from spamd.mail.folding import squeeze
from spamd.mail.styles import Look, styled
from spamd.mail.stylesheet import Stylesheet

MAX_PAGES = 2000
MAX_ELEMENTS = 50_000
MAX_STYLE_WORK = 3_000_000
MAX_LINKS = 200

_NEVER_SHOWN = frozenset(
    {"head", "title", "style", "script", "template", "iframe", "noembed", "noframes", "datalist", "desc", "metadata"}
    | {"meta", "link", "base", "rp", "dialog", "audio", "video", "-comment"}
)
_BLOCKS = frozenset(
    {"p", "div", "br", "hr", "td", "th", "tr", "table", "caption", "li", "ul", "ol", "dl", "dd", "dt", "pre", "center"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "address", "form", "fieldset", "legend", "option", "button"}
    | {"section", "article", "header", "footer", "main", "nav", "aside", "figure", "figcaption", "summary", "textarea"}
)
_TARGET_ATTRIBUTE = {"a": "href", "area": "href", "img": "src", "form": "action"}
_PAINTED = frozenset({"body", "table", "tbody", "tr", "td", "th", "marquee"})
# Other attributes, such as alt and title, could carry any words without showing them.
_LAYOUT_ATTRIBUTES = frozenset(
    {"style", "color", "bgcolor", "face", "size", "width", "height", "align", "valign", "border", "cellpadding"}
    | {"cellspacing", "colspan", "text", "link", "type", "target", "dir", "role"}
)
_LAYOUT_CHARACTERS = 80
_STYLE_TAG = re.compile("<style", re.I)
_PLAIN = Look()
_NO_NAMES: frozenset[str] = frozenset()
_Attributes = dict[str, str | None]


class Page:
    """Gathers parts until it holds `text_characters` of visible text. Links and tags are kept once each, in order."""

    __slots__ = (
        *("_elements", "_markup_room", "_pages", "_pieces", "_room", "_settled", "_style_work", "_thinner"),
        *("_wanted", "links", "tags"),
    )

    def __init__(self, text_characters: int, markup_characters: int) -> None:
        self.links: dict[str, None] = {}
        self.tags: dict[str, None] = {}
        self._settled = ""
        self._pieces: list[str] = []
        self._wanted = text_characters
        self._room = 2 * text_characters
        self._markup_room = markup_characters
        self._pages = self._elements = self._style_work = 0
        self._thinner = Thinner()

    @property
    def text(self) -> str:
        return self._settled + "".join(self._pieces)

    def is_full(self) -> bool:
        return self._room <= 0 and self._settle() <= 0

    def has_content(self) -> bool:
        self._settle()
        return bool(self.links or self._settled.strip())

    def add_text(self, text: str) -> None:
        self._pieces += (text, " ")
        self._room -= len(text)

    def add_html(self, html: str) -> None:
        self._pages += 1
        if self._pages == 1 and not self._pieces and not self._settled:
            if len(html) <= DIRECT_CHARACTERS:
                self._read(without_copying(html))
                return
            # The start of a long page usually has text enough, unless a later rule might hide it.
            if not _STYLE_TAG.search(html, DIRECT_CHARACTERS - len("<style")):
                markup_room = self._markup_room
                self._read(without_copying(html[:DIRECT_CHARACTERS]))
                if self._settle() <= 0:
                    return
                Page.__init__(self, self._wanted, markup_room)
                self._pages = 1
        if self._pages <= MAX_PAGES:
            self._read(self._thinner.thin(html))

    def _settle(self) -> int:
        """Squeeze the new text, so that padding uses up no room, and return the room that is left."""
        text = "".join(self._pieces)
        self._pieces.clear()
        self._settled += squeeze(f"[{text}]")[1:-1].removeprefix(" " if self._settled.endswith(" ") else "")
        missing = self._wanted - len(self._settled)
        self._room = missing + 500 if missing > 0 else 0
        return self._room

    def _read(self, html: str) -> None:
        tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
        css = " ".join([style.text() for style in tree.tags("style")])
        sheet = Stylesheet(css) if css else None
        self._walk(tree.root, sheet or None)
        self._pieces.append(" ")

    def _walk(self, node: LexborNode | None, sheet: Stylesheet | None) -> None:
        write, links, room = self._pieces.append, self.links, self._room
        look, target, ancestors = _PLAIN, None, _NO_NAMES
        # For each open element: its next sibling, whether it ends a word, and what held outside it.
        above: list[tuple[LexborNode | None, bool, Look, str | None, frozenset[str]]] = []
        elements = self._elements
        while elements < MAX_ELEMENTS:
            if node is None:
                if not above:
                    break
                node, is_block, look, target, ancestors = above.pop()
                if is_block:
                    write(" ")
                continue
            text = node.text_content
            if text is not None:
                if text.isspace():
                    if look.pixels:
                        write(" ")
                elif look.shows_text:
                    write(text)
                    if target and len(links) < MAX_LINKS:
                        links[target] = None
                    room -= len(text)
                    if room <= 0 and (room := self._settle()) <= 0:
                        break
                node = node.next
                continue
            tag = node.tag or ""
            if tag in _NEVER_SHOWN:
                node = node.next
                continue
            elements += 1
            tag = tag.removeprefix("x-")
            attributes = node.attributes
            inner: Look | None = look
            style, inner_ancestors = "", ancestors
            if sheet:
                style, inner_ancestors = sheet.match(tag, attributes.get("class"), attributes.get("id"), ancestors)
            if attributes:
                style = _style_of(tag, attributes, style)
            if style and self._style_work < MAX_STYLE_WORK:
                self._style_work += len(style) + 60
                inner = styled(look, style)
            if inner is None:
                node = node.next
                continue
            if self._markup_room > 0 and inner.shows_text:
                self._add_tag(tag, attributes)
            is_block = tag in _BLOCKS
            if is_block:
                write(" ")
            above.append((node.next, is_block, look, target, ancestors))
            look, ancestors = inner, inner_ancestors
            if tag in _TARGET_ATTRIBUTE:
                own_target = attributes.get(_TARGET_ATTRIBUTE[tag])
                if tag == "a":  # A link counts once it has something to click on.
                    target = own_target
                elif look.is_visible and len(links) < MAX_LINKS:
                    links.update(dict.fromkeys(filter(None, (target, own_target))))
            node = node.first_child
        self._room, self._elements = room, elements

    def _add_tag(self, tag: str, attributes: _Attributes) -> None:
        shown = "<" + tag[:20]
        for name, value in attributes.items():
            shown += (
                f" {name}={value[:_LAYOUT_CHARACTERS]}" if value and name in _LAYOUT_ATTRIBUTES else f" {name[:20]}"
            )
        shown += ">"
        if shown not in self.tags:
            self.tags[shown] = None
            self._markup_room -= len(shown)


def _style_of(tag: str, attributes: _Attributes, from_sheet: str) -> str:
    """Return all of an element's declarations, weakest first, with its old-style attributes spelt as CSS."""
    implied = ""
    if tag in _PAINTED:
        if "bgcolor" in attributes:
            implied = f"background-color:{attributes['bgcolor']};"
        if attributes.get("background"):
            implied += "background-image:url();"
        if tag == "body" and "text" in attributes:
            implied += f"color:{attributes['text']};"
    elif tag == "font":
        if "color" in attributes:
            implied = f"color:{attributes['color']};"
        if "size" in attributes:  # Even size 1 is legible.
            implied += "font-size:medium;"
    elif tag == "a":
        if "href" in attributes:
            implied = f"color:#{BLUE:06x};"
    elif tag == "img" and "0" in (attributes.get("width"), attributes.get("height")):
        implied = "display:none;"
    if "hidden" in attributes:
        implied += "display:none;"
    inline = attributes.get("style")
    return f"{implied}{from_sheet};{inline}" if inline else implied + from_sheet
