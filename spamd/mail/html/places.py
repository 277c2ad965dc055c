"""What holds inside each element of a page: how text looks there, and which block and link it belongs to."""

from msgspec import Struct
from msgspec.structs import replace
from selectolax.lexbor import LexborNode

from spamd.mail.bidi import LEFT_TO_RIGHT, RIGHT_TO_LEFT
from spamd.mail.html.styles import IMPLYING_ATTRIBUTES, IMPLYING_TAGS, Look, implied_style, styled
from spamd.mail.stopwatch import Stopwatch

BLOCKS = frozenset(
    {"p", "div", "br", "hr", "td", "th", "tr", "table", "caption", "li", "ul", "ol", "dl", "dd", "dt", "pre", "center"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "address", "form", "fieldset", "legend", "option", "button"}
    | {"section", "article", "header", "footer", "main", "nav", "aside", "figure", "figcaption", "summary", "textarea"}
    | {"details", "dialog", "text"}
)
FORMATTING_TAGS = frozenset(
    {"a", "b", "i", "u", "s", "font", "strong", "em", "big", "small", "code", "nobr", "strike", "tt"}
)
RENAMED_PREFIX = "x-"
SPELLINGS: dict[str | None, str] = {RENAMED_PREFIX + tag: tag for tag in FORMATTING_TAGS} | {None: "-unnamed"}
MEANINGFUL_ATTRIBUTES = IMPLYING_ATTRIBUTES | {"style", "class", "id", "href", "src", "action", "color", "text", "open"}
_NEVER_SHOWN = frozenset(
    {"head", "title", "style", "script", "template", "iframe", "noembed", "noframes", "datalist", "desc", "metadata"}
    | {"meta", "link", "base", "rp", "audio", "video"}
)
_SPECIAL_TAGS = IMPLYING_TAGS | {"details"}
_RULES_PER_ELEMENT = 100
_SHORT_STYLE = 100
_DEEPEST_OVERRIDE = 8


class Link(Struct, gc=False, eq=False):
    target: str
    text: str = ""


class Place(Struct, gc=False):
    look: Look
    block: object = None  # Equal only to itself.
    link: Link | None = None
    overrides: tuple[tuple[str, int], ...] = ()  # The character for each override of direction, and its number.
    unfolded: Look | None = None  # In a closed <details>, how its summary looks.


NOWHERE = Place(Look(pixels=0, is_visible=False, shows_text=False))


class Places:
    """An element's place is worked out when it is asked for. Most elements hold no text, and nobody asks."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._known: dict[int, Place] = {}
        self._declared: dict[int, list[str]] = {}
        self._overrides = 0

    def enter(self, known: dict[int, Place], declared: dict[int, list[str]]) -> None:
        """Go on to a tree, given its outermost places and what style sheets declare for its elements."""
        self._known, self._declared = known, declared

    def of(self, node: LexborNode | None) -> Place:
        known = self._known
        trail = []
        while node is not None and (place := known.get(node.mem_id)) is None:
            trail.append(node)
            node = node.parent
        if place is None:
            place = Place(Look())
        for node in reversed(trail):
            if place is not NOWHERE:
                place = self._within(place, node)
            known[node.mem_id] = place
        return place

    def _within(self, outer: Place, node: LexborNode) -> Place:
        tag = node.tag
        tag = SPELLINGS.get(tag, tag) or ""
        look: Look | None = outer.look
        if outer.unfolded is not None:
            look = outer.unfolded if tag == "summary" else None
        if look is None or tag in _NEVER_SHOWN:
            return NOWHERE
        attributes = node.attributes
        style = attributes.get("style") or ""
        if self._declared and (rules := self._declared.get(node.mem_id)):
            style = f"{';'.join(rules[-_RULES_PER_ELEMENT:])};{style}"
        if tag in _SPECIAL_TAGS or not IMPLYING_ATTRIBUTES.isdisjoint(attributes):
            style = implied_style(tag, attributes) + style
        elif not style:
            return Place(look, node, outer.link, outer.overrides) if tag in BLOCKS else outer
        if len(style) > _SHORT_STYLE:
            self._stopwatch.check()
        inner = styled(look, style)
        if inner is None:
            return NOWHERE
        place = Place(inner, node if tag in BLOCKS else outer.block, outer.link, outer.overrides)
        if tag == "a":
            target = attributes.get("href") or attributes.get("xlink:href")
            place.link = Link(target) if target else None
        elif tag == "details" and "open" not in attributes:
            place.look, place.unfolded = replace(inner, shows_text=False), inner
        if inner.overrides_direction and inner is not look and len(place.overrides) < _DEEPEST_OVERRIDE:
            self._overrides += 1
            place.overrides += ((RIGHT_TO_LEFT if inner.is_right_to_left else LEFT_TO_RIGHT, self._overrides),)
        return place
