"""What CSS declarations do to the visibility of text."""

import re

import msgspec

from spamd.mail.bidi import LEFT_TO_RIGHT, RIGHT_TO_LEFT
from spamd.mail.html.colours import BLACK, BLUE, TRANSPARENT, UNKNOWN, WHITE, is_legible, parse_background, parse_colour
from spamd.mail.html.lengths import NORMAL_PIXELS, font_size, pixels_of
from spamd.mail.html.syntax import plain_declarations
from spamd.mail.html.variables import substituted
from spamd.mail.memo import Memo
from spamd.mail.stopwatch import Stopwatch

# The parser turns every CR into LF, so this can mean the end of a block.
BLOCK_END = "\r"
MAX_STYLE_CHARACTERS = 100_000
_DEEPEST_OVERRIDE = 8
SMALLEST_LEGIBLE_PIXELS = 3.0
_OFF_SCREEN_PIXELS = 500
_FAINTEST_OPACITY = 0.1
_TOP, _RIGHT, _BOTTOM, _LEFT = range(4)

# The lookahead only saves time, by passing over the commonest properties.
_DECLARATION = re.compile(
    r";\s*+(?![pb][ao][dr]|line|text-[ad]|font-[fw])"
    r"(color|background(?:-color|-image|)|font(?:-size|)|display|visibility|opacity|overflow(?:-[xy]|)"
    r"|(?:max-|)(?:height|width)|position|left|top|right|clip(?:-path|)|transform"
    r"|direction|unicode-bidi|text-indent|margin(?:-left|-top|)(?=[^;-]{0,80}+-))"
    r"\s*+:\s*+([^;!]{1,200}+)[^;!]*+(?:(!)\s*+important\s*+)?(?![^;])"
)
_ROOM = re.compile(r"(?<![\w-])(min-height|min-width|padding(?:-bottom|-right|))\s*+:([^;!]{1,200}+)")
_LENGTH_IN_LIST = re.compile(r"(?>[^\s(]++|\((?>[^()]++|\([^()]*+\))*+\)?)++")
_SIMPLE_VALUE = re.compile(r"[\w\s#,.%-]++(?:\([\w\s,.%]*+\))?")
_FONT_SIZE = re.compile(r"(?<![\w./])(?:(?:calc|min|max|clamp)\(.*\)|[\d.]++[a-z%]++|0(?![\d.]))")
_WORD = re.compile(r"[\w#]++(?:\([^)]*+\))?")
_COLLAPSED = re.compile(r"rect\((?:[\s,]*+[01](?:px)?){4}\s*\)|inset\((?:50|100)%\)|circle\(0\w*\)|scale[xy]?\(0\)")
_CONCEALING = frozenset(
    {"opacity", "overflow", "overflow-x", "overflow-y", "position", "clip", "clip-path", "transform"}
    | {"margin", "margin-left", "margin-top"}
)
_PAINTED_TAGS = frozenset({"body", "table", "tbody", "tr", "td", "th", "marquee"})
IMPLYING_TAGS = frozenset({"body", "font", "a", "img", "bdo", "dialog"})
IMPLYING_ATTRIBUTES = frozenset({"hidden", "bgcolor", "background", "dir"})
_LINK_STYLE = f"color:#{BLUE:06x};"
_INHERITED = ("inherit", "unset", "currentcolor")


class Look(msgspec.Struct, gc=False):
    """What an element passes on to its children."""

    pixels: float = NORMAL_PIXELS
    colour: int = BLACK
    background: int = WHITE
    is_visible: bool = True
    is_in_view: bool = True
    shows_text: bool = True
    is_right_to_left: bool = False
    block_gap: str = BLOCK_END  # And after it, the control character of each override of direction that is in force.
    variables: dict[str, str] | None = None


class Change(msgspec.Struct, gc=False):
    """What a style sets. None leaves the inherited value."""

    pixels: float | None = None
    scale: float = 1.0  # Of the inherited font size, unless `pixels` is set.
    colour: int | None = None
    background: int | None = None
    is_visible: bool | None = None
    is_in_view: bool | None = None
    is_right_to_left: bool | None = None
    overrides_direction: bool = False
    with_variables: str = ""  # If it sets or uses any, the declarations, which mean nothing until those are known.


NO_CHANGE = Change()


def styled(inherited: Look, change: Change, stopwatch: Stopwatch) -> Look | None:
    """None means that nothing inside the element can be seen."""
    variables = inherited.variables
    if change.with_variables:
        stopwatch.check()
        style, variables = substituted(change.with_variables, variables or {})
        if (resolved := changes[style]) is None:
            return None
        change = resolved
    pixels = inherited.pixels * change.scale if change.pixels is None else change.pixels
    colour = inherited.colour if change.colour is None else change.colour
    background = inherited.background if change.background is None else change.background
    is_visible = inherited.is_visible if change.is_visible is None else change.is_visible
    is_in_view = inherited.is_in_view if change.is_in_view is None else change.is_in_view
    is_right_to_left = inherited.is_right_to_left if change.is_right_to_left is None else change.is_right_to_left
    block_gap = inherited.block_gap
    if change.overrides_direction and len(block_gap) <= _DEEPEST_OVERRIDE:
        block_gap += RIGHT_TO_LEFT if is_right_to_left else LEFT_TO_RIGHT
    return Look(
        pixels,
        colour,
        background,
        is_visible,
        is_in_view,
        is_visible and is_in_view and pixels >= SMALLEST_LEGIBLE_PIXELS and is_legible(colour, background),
        is_right_to_left,
        block_gap,
        variables,
    )


def link_style(body_link: str | None) -> str:
    """Only some clients heed the `link` attribute of <body>, so with one, the colour of links is not known."""
    return "color:?;" if body_link else _LINK_STYLE


def implied_style(tag: str, attributes: dict[str, str | None], of_links: str) -> str:
    """Spell as CSS what one of the `IMPLYING_TAGS` or `IMPLYING_ATTRIBUTES` does."""
    if "dir" in attributes:
        others = {name: value for name, value in attributes.items() if name != "dir"}
        return f"direction:{_one_value(attributes['dir'])};{implied_style(tag, others, of_links)}"
    if "hidden" in attributes or (tag == "dialog" and "open" not in attributes):
        return "display:none;"
    if tag == "bdo":
        return "unicode-bidi:bidi-override;"
    if tag == "a":
        return of_links if "href" in attributes else ""
    if tag == "img":
        return "display:none;" if "0" in (attributes.get("width"), attributes.get("height")) else ""
    if tag == "font":
        size = "font-size:medium;" if "size" in attributes else ""  # Even size 1 is legible.
        return size + _text_colour(attributes["color"]) if attributes.get("color") else size
    if tag not in _PAINTED_TAGS:
        return ""
    implied = f"background-color:{_one_value(attributes['bgcolor'])};" if attributes.get("bgcolor") else ""
    if attributes.get("background"):
        implied += "background-image:url();"
    return implied + _text_colour(attributes["text"]) if tag == "body" and "text" in attributes else implied


def _text_colour(attribute: str | None) -> str:
    """Only CSS can make text transparent. Browsers ignore an attribute that tries."""
    value = _one_value(attribute)
    return "" if value.strip().lower() == "transparent" else f"color:{value};"


def _one_value(text: str | None) -> str:
    """Text that is no CSS must not pass for more of it."""
    return text if text and _SIMPLE_VALUE.fullmatch(text) else "?"


def _declarations(style: str) -> dict[str, str]:
    found = _DECLARATION.findall(";" + style.lower())
    if "!" in style:
        found.sort(key=lambda declaration: declaration[2])
    declared = {}
    for name, value, _ in found:
        if name == "font":
            size = _FONT_SIZE.search(value)
            declared["font-size"] = size[0] if size else "medium"
        elif name == "background":
            declared["background-image"] = "(" if "url(" in value or "gradient(" in value else ""
            colours = [word for word in _WORD.findall(value) if parse_colour(word) >= 0]
            declared["background-color"] = colours[0] if colours else value.strip()
        else:
            declared[name] = value.strip()
    return declared


def _change(style: str) -> Change | None:
    style = plain_declarations(style[-MAX_STYLE_CHARACTERS:])
    if "--" in style:
        return Change(with_variables=style)
    declared = _declarations(style)
    if not declared:
        return NO_CHANGE
    if _hides_all_within(declared, style):
        return None
    size = declared.get("font-size")
    change = Change() if size is None or size in _INHERITED else Change(*font_size(size))
    if (value := declared.get("color")) and value not in _INHERITED:
        change.colour = parse_colour(value)
    if "(" in declared.get("background-image", ""):
        change.background = UNKNOWN
    elif (value := declared.get("background-color")) and value not in _INHERITED:
        painted = parse_background(value)
        change.background = None if painted == TRANSPARENT else painted
    if (value := declared.get("visibility")) and value not in _INHERITED:
        change.is_visible = value not in ("hidden", "collapse")
    if value := declared.get("text-indent"):
        change.is_in_view = pixels_of(value, 0) > -_OFF_SCREEN_PIXELS
    if (value := declared.get("direction")) in ("ltr", "rtl"):
        change.is_right_to_left = value == "rtl"
    change.overrides_direction = "override" in declared.get("unicode-bidi", "")
    return NO_CHANGE if change == NO_CHANGE else change


# From declarations, later ones winning, to their effect. None means that nothing inside the element can be seen.
changes = Memo(_change, entries=4096, longest=1000)


def is_plain_to_see(style: str) -> bool:
    """Whether it surely makes text no harder to see."""
    change = changes[style]
    if change is None or change.with_variables:
        return False
    return change.scale >= 1 if change.pixels is None else change.pixels >= SMALLEST_LEGIBLE_PIXELS


def _hides_all_within(declared: dict[str, str], style: str) -> bool:
    get = declared.get
    if get("display") == "none":
        return True
    if _CONCEALING.isdisjoint(declared):
        return False
    if "opacity" in declared and pixels_of(declared["opacity"], 1, whole=1) < _FAINTEST_OPACITY:
        return True
    is_clipped = (get("overflow") or get("overflow-y") or get("overflow-x")) in ("hidden", "clip", "auto", "scroll")
    for size, edge, side in (("height", "bottom", _BOTTOM), ("width", "right", _RIGHT)) if is_clipped else ():
        if min(pixels_of(get(name, ""), 9) for name in (size, f"max-{size}")) <= 1:
            # A box with no size still shows what fits in its least size, or runs on into its padding.
            kept = (f"min-{size}", f"padding-{edge}", "padding")
            room = [_side(value, side) for name, value in _ROOM.findall(style.lower()) if name in kept]
            if max(room, default=0) < NORMAL_PIXELS / 2:
                return True
    if get("position") in ("absolute", "fixed", "relative"):
        offsets = (pixels_of(get(side, ""), 0) for side in ("left", "top", "right"))
        if any(not -_OFF_SCREEN_PIXELS < offset < 10 * _OFF_SCREEN_PIXELS for offset in offsets):
            return True
    for name, value in declared.items():
        if name in ("clip", "clip-path", "transform") and _COLLAPSED.match(value):
            return True
        # The other two margins move only what comes next.
        if name.startswith("margin") and min(_side(value, _TOP), _side(value, _LEFT)) <= -_OFF_SCREEN_PIXELS:
            return True
    return False


def _side(lengths: str, side: int) -> float:
    """In pixels, from one to four lengths that go clockwise from the top. One that is left out equals its opposite."""
    given = _LENGTH_IN_LIST.findall(lengths)
    if not 0 < len(given) <= 4:
        return 0
    return pixels_of(given[next(place for place in (side, side % 2, _TOP) if place < len(given))], 0)
