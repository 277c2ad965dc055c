"""What a reader sees of a message's text and HTML parts: words, link targets and the tags that shape them."""

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from spamd.mail.folding import squeeze
from spamd.mail.html.colours import UNKNOWN
from spamd.mail.html.parser_limits import RENAMED_TAGS, ParserLimits
from spamd.mail.html.styles import IMPLYING_ATTRIBUTES, IMPLYING_TAGS, Look, implied_style, styled
from spamd.mail.html.stylesheet import Stylesheet

MAX_PAGES = 5000
MAX_ELEMENTS = 50_000
# In characters of declarations that style sheets apply.
MAX_STYLE_WORK = 1_000_000
# A page's rules are skipped once earlier pages have brought this many.
_EARLIER_CSS_CHARACTERS = 50_000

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
# Other attributes, such as alt and title, could carry any words without showing them.
_LAYOUT_ATTRIBUTES = frozenset(
    {"style", "color", "bgcolor", "face", "size", "width", "height", "align", "valign", "border", "cellpadding"}
    | {"cellspacing", "colspan", "text", "link", "type", "target", "dir", "role"}
)
_LAYOUT_CHARACTERS = 80
# Text is squeezed at most once per this many characters.
_SLACK_CHARACTERS = 400
# The tag that each of these stands for, or None if it is never shown.
_SPELLINGS: dict[str | None, str | None] = {tag: tag.removeprefix("x-") for tag in RENAMED_TAGS}
_SPELLINGS.update(dict.fromkeys(_NEVER_SHOWN))
_PLAIN = Look()
_NO_NAMES: frozenset[str] = frozenset()


class Page:
    """Gathers parts until it holds `text_characters` of visible text. Links and tags are kept once each, in order."""

    def __init__(self, text_characters: int, markup_characters: int) -> None:
        self.links: dict[str, None] = {}
        self.tags: dict[str, None] = {}
        self._settled = ""
        self._pieces: list[str] = []
        self._wanted = text_characters
        self._room = text_characters + _SLACK_CHARACTERS
        self._markup_room = markup_characters
        self._pages = self._elements = self._style_work = self._css_characters = 0
        self._bounds = ParserLimits()

    @property
    def text(self) -> str:
        return self._settled + "".join(self._pieces)

    def is_full(self) -> bool:
        return self._room <= 0 and self._settle() <= 0

    def has_content(self) -> bool:
        self._settle()
        return any(self.links) or bool(self._settled.strip())

    def add_text(self, utf8: bytes) -> None:
        text = utf8.decode(errors="replace")
        self._pieces += (text, " ")
        self._room -= len(text)

    def add_html(self, html: bytes) -> None:
        self._pages += 1
        if self._pages > MAX_PAGES:
            return
        tree = LexborHTMLParser(self._bounds.tame(html), options=LexborDocumentOptions.WO_EVENTS)
        css = " ".join([style.text() for style in tree.tags("style")])
        sheet = Stylesheet(css) if css and self._css_characters < _EARLIER_CSS_CHARACTERS else None
        self._css_characters += len(css)
        self._walk(tree.root, sheet or None)
        self._pieces.append(" ")

    def _settle(self) -> int:
        """Squeeze the new text, so that padding uses up no room, and return the room that is left."""
        text = "".join(self._pieces)
        self._pieces.clear()
        self._settled += squeeze(f"[{text}]")[1:-1].removeprefix(" " if self._settled.endswith(" ") else "")
        missing = self._wanted - len(self._settled)
        self._room = missing + _SLACK_CHARACTERS if missing > 0 else 0
        return self._room

    def _walk(self, node: LexborNode | None, sheet: Stylesheet | None) -> None:
        """Most of a scan's time goes here, so this is one loop with its state in local names."""
        pieces, links, room = self._pieces, self.links, self._room
        look, target, ancestors = _PLAIN, None, _NO_NAMES
        # For each open element: itself, whether it ends a word, and what held outside it.
        above: list[tuple[LexborNode, bool, Look, str | None, frozenset[str]]] = []
        ruled_tags = sheet.names if sheet else _NO_NAMES
        rules_all = "*" in ruled_tags
        elements, markup_room = self._elements, self._markup_room
        gap = " "  # What comes before the next text.
        while True:
            if node is None:
                if not above:
                    break
                node, is_block, look, target, ancestors = above.pop()
                if is_block:
                    gap = " "
            elif (text := node.text_content) is not None:
                if text.isspace():
                    if look.pixels:
                        gap = " "
                elif look.shows_text:
                    pieces.append(gap + text)
                    gap = ""
                    if target:
                        links[target] = None
                    room -= len(text)
                    if room <= 0 and (room := self._settle()) <= 0:
                        break
            elif (tag := _SPELLINGS.get(spelt := node.tag, spelt)) is not None:
                elements += 1
                if elements > MAX_ELEMENTS:
                    break
                attributes = node.attributes
                style, inner_ancestors = attributes.get("style"), ancestors
                if sheet is not None and (
                    tag in ruled_tags or "class" in attributes or "id" in attributes or rules_all
                ):
                    rules, inner_ancestors = sheet[tag, attributes.get("class"), attributes.get("id"), ancestors]
                    if rules and self._style_work < MAX_STYLE_WORK:
                        self._style_work += len(rules)
                        style = f"{rules};{style or ''}"
                inner: Look | None = look
                if attributes and (tag in IMPLYING_TAGS or not IMPLYING_ATTRIBUTES.isdisjoint(attributes)):
                    inner = styled(look, implied_style(tag, attributes) + (style or ""))
                elif style:
                    inner = styled(look, style)
                if inner is not None:
                    if markup_room > 0 and inner.shows_text:
                        markup_room -= self._add_tag(tag, attributes)
                    is_block = tag in _BLOCKS
                    if is_block:
                        gap = " "
                    above.append((node, is_block, look, target, ancestors))
                    look, ancestors = inner, inner_ancestors
                    if tag in _TARGET_ATTRIBUTE:
                        if tag == "a":  # A link counts once it has something to click on.
                            target = attributes.get("href")
                        elif look.is_visible:
                            links[target or ""] = links[attributes.get(_TARGET_ATTRIBUTE[tag]) or ""] = None
                    if target and style and look.background == UNKNOWN:  # A background picture can be clicked too.
                        links[target] = None
                    node = node.first_child
                    continue
            node = node.next
        self._room, self._elements, self._markup_room = room, elements, markup_room

    def _add_tag(self, tag: str, attributes: dict[str, str | None]) -> int:
        shown = "<" + tag[:20]
        for name, value in attributes.items():
            if value and name in _LAYOUT_ATTRIBUTES:
                shown += f" {name}={value[:_LAYOUT_CHARACTERS]}"
            else:
                shown += " " + name[:20]
        self.tags[shown + ">"] = None
        return len(shown)
