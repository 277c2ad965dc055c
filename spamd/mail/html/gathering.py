"""The text, links and first tags of a page of HTML, a slice at a time."""

from collections.abc import Container, Iterator

from msgspec import Struct
from selectolax.lexbor import LexborNode

from spamd.mail.bidi import POP
from spamd.mail.html.colours import UNKNOWN
from spamd.mail.html.slices import Slice, opening_slices, slices
from spamd.mail.html.styles import IMPLYING_ATTRIBUTES, NO_CHANGE, Look, changes, implied_style, link_style, styled
from spamd.mail.html.stylesheet import Cascade, stylesheet
from spamd.mail.html.tags import KINDS, TARGET_ATTRIBUTES, kind_by_name
from spamd.mail.stopwatch import Stopwatch

# Other attributes, such as alt and title, could carry any words without showing them.
_LAYOUT_ATTRIBUTES = frozenset(
    {"style", "color", "bgcolor", "face", "size", "width", "height", "align", "valign", "border", "cellpadding"}
    | {"cellspacing", "colspan", "text", "link", "type", "target", "dir", "role"}
)
_LAYOUT_CHARACTERS = 80
_STYLING_ATTRIBUTES = IMPLYING_ATTRIBUTES | {"style"}
_RULED_ATTRIBUTES = _STYLING_ATTRIBUTES | {"class", "id"}
_ELEMENTS_PER_CHECK = 256
_SHORT_STYLE = 300
_PLAIN = Look()


class Link(Struct, gc=False):
    target: str
    text: list[str] = []  # Empty until the link has something to click on.


class Findings(Struct, gc=False):
    """What has been read of a message so far. Links and tags are kept once each, in order."""

    text_room: int
    markup_room: int
    pieces: list[str] = []
    links: dict[str, None] = {}
    anchors: list[Link] = []
    tags: dict[str, None] = {}


_Inside = tuple[Look, Link | None]


def gather(html: bytes, found: Findings, stopwatch: Stopwatch) -> Iterator[int]:
    """Yield where the slice in hand starts, whenever `text_room` may have run out. Go on only if it has not."""
    unparsed = slices(html, stopwatch)
    ahead = opening_slices(html, unparsed)
    sheet = stylesheet(" ".join([css for piece in ahead for css in piece.css]), stopwatch)
    body = ahead[0].tree.body
    of_links = link_style(None if body is None else body.attrs.get("link"))
    left_open: list[_Inside | None] = []
    start = 0
    ahead.reverse()
    while (piece := ahead.pop() if ahead else next(unparsed, None)) is not None:
        stopwatch.check()
        reopened = {node.mem_id: left_open[number] for node, number in piece.reopened}
        at_the_cut: dict[int, _Inside | None] = {node.mem_id: None for node in piece.left_open}
        cascade = Cascade(sheet, piece, stopwatch) if sheet else None
        for _ in _walk(piece, cascade, of_links, found, reopened, at_the_cut, stopwatch):
            yield start
        left_open, start = list(at_the_cut.values()), piece.end
        if start < len(html):
            yield start


def _walk(
    piece: Slice,
    cascade: Cascade | None,
    of_links: str,
    found: Findings,
    reopened: dict[int, _Inside | None],
    at_the_cut: dict[int, _Inside | None],
    stopwatch: Stopwatch,
) -> Iterator[None]:
    """Most of a scan's time goes here, so this is one loop with its state in local names.

    It is quicker than letting Lexbor select the styled elements and gather the text, since it stops when it has enough.
    """
    node, pieces, links, room = piece.tree.root, found.pieces, found.links, found.text_room
    look, link = _PLAIN, None
    above: list[tuple[LexborNode, bool, Look, Link | None]] = []  # Each open element, and what held outside it.
    is_cut, is_marking = bool(reopened or at_the_cut), found.markup_room > 0
    ruled_tags: Container[str] = cascade.tags if cascade else ()
    needs_all = is_cut or is_marking or "*" in ruled_tags
    countdown, gap = _ELEMENTS_PER_CHECK, ""  # `gap` is what comes before the next text.
    is_inert = (_RULED_ATTRIBUTES if cascade else _STYLING_ATTRIBUTES).isdisjoint
    inner: Look | None
    while True:
        if node is None:
            if not above:
                break
            inner = look
            node, ends_block, look, link = above.pop()
            if inner is not look and inner.block_gap is not look.block_gap:
                pieces.append(POP)
            if ends_block:
                gap = look.block_gap
        elif (text := node.text_content) is not None:
            if text.isspace():
                if not gap and look.pixels:
                    gap = " "
            elif look.shows_text:
                pieces.append(text := gap + text)
                gap = ""
                if link:
                    _click(found, link, text)
                room -= len(text)
                if room <= 0:
                    found.text_room = room
                    yield
                    room = found.text_room
        elif kind := KINDS.get(node.tag_id) or kind_by_name(node.tag):
            tag, is_block, is_notable = kind
            if not (countdown := countdown - 1):
                countdown = _ELEMENTS_PER_CHECK
                stopwatch.check()
            attributes = node.attributes
            if not (is_notable or needs_all or tag in ruled_tags) and (not attributes or is_inert(attributes)):
                above.append((node, is_block, look, link))
                if is_block:
                    gap = look.block_gap
                node = node.first_child
                continue
            inner, inner_link, ends_block, style = look, link, is_block, attributes.get("style")
            if cascade and (tag in ruled_tags or "class" in attributes or "id" in attributes or "*" in ruled_tags):
                style = cascade.style(node, tag, attributes) + (style or "")
            if is_cut and node.mem_id in reopened:
                inner, inner_link = reopened[node.mem_id] or (None, None)
                is_block, style = False, None
            else:
                full_style = style
                if is_notable or (attributes and not IMPLYING_ATTRIBUTES.isdisjoint(attributes)):
                    full_style = implied_style(tag, attributes, of_links) + (style or "")
                if full_style:
                    if (change := changes[full_style]) is not NO_CHANGE:
                        inner = None if change is None else styled(look, change, stopwatch)
                    if len(full_style) > _SHORT_STYLE:
                        stopwatch.check()
                if is_marking and inner is not None and inner.shows_text:
                    is_marking = _add_tag(found, tag, attributes)
                    needs_all = is_cut or is_marking or "*" in ruled_tags
                if is_notable and inner is not None:
                    if tag == "a":
                        target = attributes.get("href") or attributes.get("xlink:href")
                        inner_link = Link(target) if target else None
                    elif tag in TARGET_ATTRIBUTES and inner.is_visible:
                        if link:
                            _click(found, link, "")
                        links[attributes.get(TARGET_ATTRIBUTES[tag]) or ""] = None
            if inner is not None:
                if is_notable and tag == "details" and "open" not in attributes:
                    _fold(node)
                if is_cut and node.mem_id in at_the_cut:
                    at_the_cut[node.mem_id], ends_block = (inner, inner_link), False
                above.append((node, ends_block, look, link))
                if is_block:
                    gap = inner.block_gap
                elif inner.block_gap is not look.block_gap:
                    pieces.append(gap + inner.block_gap[-1])
                    gap = ""
                look, link = inner, inner_link
                if link and style and look.background == UNKNOWN:  # A background picture can be clicked too.
                    _click(found, link, "")
                node = node.first_child
                continue
        node = node.next
    pieces.append(gap)
    found.text_room = room


def _click(found: Findings, link: Link, text: str) -> None:
    if not link.text:
        found.links[link.target] = None
        found.anchors.append(link)
    link.text.append(text)


def _add_tag(found: Findings, tag: str, attributes: dict[str, str | None]) -> bool:
    """Return whether there is room for more."""
    shown = "<" + tag[:20]
    for name, value in attributes.items():
        if value and name in _LAYOUT_ATTRIBUTES:
            shown += f" {name}={value[:_LAYOUT_CHARACTERS]}"
        else:
            shown += " " + name[:20]
    found.tags[shown + ">"] = None
    found.markup_room -= len(shown)
    return found.markup_room > 0


def _fold(details: LexborNode) -> None:
    """Leave only its first summary."""
    has_summary = False
    for child in details.iter(include_text=True):
        if has_summary or not (has_summary := child.tag == "summary"):
            child.decompose(recursive=False)
