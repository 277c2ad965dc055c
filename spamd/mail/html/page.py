"""What a reader sees of a message's text and HTML parts: words, links and the tags that shape them."""

from collections.abc import Iterable, Iterator

from selectolax.lexbor import LexborNode

from spamd.mail.armour import without_ciphertext
from spamd.mail.bidi import POP, as_shown
from spamd.mail.folding import squeeze
from spamd.mail.html.colours import UNKNOWN
from spamd.mail.html.places import BLOCKS, NOWHERE, SPELLINGS, Link, Place, Places
from spamd.mail.html.selectors import Finder
from spamd.mail.html.skimming import skim
from spamd.mail.html.slices import Slice, opening_slices, slices
from spamd.mail.html.stylesheet import matched, rules_of
from spamd.mail.stopwatch import LAST, OutOfTime, Stopwatch

_TARGET_ATTRIBUTE = {"area": "href", "img": "src", "form": "action"}
_TARGET_ATTRIBUTE |= dict.fromkeys(("image", "rect", "circle", "path"), "href")  # What can be clicked in SVG.
# Other attributes, such as alt and title, could carry any words without showing them.
_LAYOUT_ATTRIBUTES = frozenset(
    {"style", "color", "bgcolor", "face", "size", "width", "height", "align", "valign", "border", "cellpadding"}
    | {"cellspacing", "colspan", "text", "link", "type", "target", "dir", "role"}
)
_STYLING = frozenset({"style", "class"})
_LAYOUT_CHARACTERS = 80
_LINK_CHARACTERS = 200
# Text is squeezed at most once per this many characters.
_SLACK_CHARACTERS = 400
_TEXT_WINDOW = 1 << 14
# So that padding enough to use up the time is itself evidence.
_SKIMMED_MARK = "<too costly to read>"
_NODES_PER_CHECK = 256
# The parser turns every CR into LF, so this can mean the end of a block.
_BLOCK_END = "\r"


class Page:
    """Gathers parts until it holds `text_characters` of visible text. Links and tags are kept once each, in order."""

    def __init__(self, text_characters: int, markup_characters: int, stopwatch: Stopwatch) -> None:
        self.links: dict[str, None] = {}
        self.tags: dict[str, None] = {}
        self._anchors: dict[Link, None] = {}
        self._settled = ""
        self._pieces: list[str] = []
        self._wanted = text_characters
        self._room = text_characters + _SLACK_CHARACTERS
        self._markup_room = markup_characters
        self._stopwatch = stopwatch
        self._before = NOWHERE  # The place of the latest text, and what has come since to part it from the next.
        self._gap = ""
        self._is_in_armour = False

    @property
    def text(self) -> str:
        return self._settled + self._unsettled()[0]

    @property
    def anchors(self) -> list[tuple[str, str]]:
        """The target and visible text of each link. A picture has none."""
        return [(link.target, as_shown(link.text)) for link in self._anchors]

    def is_full(self) -> bool:
        return self._room <= 0 and self._settle() <= 0

    def characters(self) -> int:
        """How much visible text there is, or at least as much as was wanted."""
        self._settle()
        return len(self._settled.strip())

    def add_text(self, pieces: Iterable[str]) -> None:
        for text in pieces:
            self._add_plain(text)
            if len(text) > _TEXT_WINDOW and self.is_full():
                break
        self._pieces.append(_BLOCK_END)

    def add_html(self, html: bytes) -> None:
        done = 0
        try:
            for done in self._read_slices(html):  # noqa: B007
                if self.is_full():
                    break
        except OutOfTime:
            self._pieces.append(_BLOCK_END)
            self.tags = {_SKIMMED_MARK: None} | self.tags
            for text, targets in skim(html, done, self._stopwatch):
                self._add_plain(text)
                self.links.update(dict.fromkeys(targets))
                if self.is_full():
                    break
        self._pieces.append(_BLOCK_END)

    def _add_plain(self, text: str) -> None:
        """Add it a little at a time, while there is room. When the time is up, only its end is still read."""
        start = 0
        while start < len(text) and not (start and self.is_full()):
            end = start + _TEXT_WINDOW
            if end < len(text):
                end = text.rfind("\n", start + _TEXT_WINDOW // 2, end) + 1 or end
            if end + _TEXT_WINDOW >= len(text) or not self._stopwatch.is_past(LAST):
                self._pieces.append(as_shown(text[start:end]))
                self._room -= len(self._pieces[-1])
            start = end

    def _unsettled(self) -> tuple[str, bool]:
        return without_ciphertext(as_shown("".join(self._pieces), _BLOCK_END), self._is_in_armour)

    def _settle(self) -> int:
        """Squeeze the new text, so that padding uses up no room, and return the room that is left."""
        text, self._is_in_armour = self._unsettled()
        self._pieces.clear()
        self._settled += squeeze(f"[{text}]")[1:-1].removeprefix(" " if self._settled.endswith(" ") else "")
        missing = self._wanted - len(self._settled)
        self._room = missing + _SLACK_CHARACTERS if missing > 0 else 0
        return self._room

    def _read_slices(self, html: bytes) -> Iterator[int]:
        """Yield how much of the page has been read after each slice."""
        stopwatch = self._stopwatch
        unparsed = slices(html, stopwatch)
        ahead = opening_slices(html, unparsed)
        css = " ".join([sheet for piece in ahead for sheet in piece.css])
        rules = rules_of(css, stopwatch) if css else []
        places, left_open = Places(stopwatch), list[Place]()
        self._before, self._gap = NOWHERE, _BLOCK_END
        ahead.reverse()
        while (piece := ahead.pop() if ahead else next(unparsed, None)) is not None:
            declared = matched(rules, Finder(piece.tree, is_renamed=piece.is_renamed), stopwatch) if rules else {}
            places.enter({node.mem_id: left_open[number] for node, number in piece.reopened}, declared)
            self._gather(piece, places)
            left_open = [places.of(node) for node in piece.left_open]
            yield piece.end

    def _gather(self, piece: Slice, places: Places) -> None:
        """Most of a scan's time goes here, so this is one loop with its state in local names."""
        root = piece.tree.root
        if root is None:
            return
        pieces, links, anchors, place_of = self._pieces, self.links, self._anchors, places.of
        room, before, gap = self._room, self._before, self._gap
        reopened = {node.mem_id for node, _ in piece.reopened}
        is_in_bare_link = False
        breaks: list[LexborNode] = []  # The blocks and blanks since the latest text. Any that is seen parts two words.
        for count, node in enumerate(root.traverse(include_text=True), 1):
            if not count % _NODES_PER_CHECK:
                self._stopwatch.check()
            if (text := node.text_content) is None:
                tag = node.tag
                if reopened and node.mem_id in reopened:
                    continue
                if self._markup_room > 0 and node.is_element_node and place_of(node).look.shows_text:
                    self._add_tag(SPELLINGS.get(tag, tag) or "", node)
                if tag in BLOCKS:
                    breaks.append(node)
                if tag in _TARGET_ATTRIBUTE:
                    if (place := place_of(node)).look.is_visible:
                        if link := place.link:
                            links[link.target] = anchors[link] = None
                        links[node.attrs.sget(_TARGET_ATTRIBUTE[tag])] = None
                elif is_in_bare_link or tag in ("a", "x-a"):
                    link = (place := place_of(node)).link
                    is_in_bare_link = link is not None and not link.text
                    # A background picture can be clicked too.
                    if link and place.look.background == UNKNOWN and not _STYLING.isdisjoint(node.attributes):
                        links[link.target] = anchors[link] = None
            elif text.isspace():
                breaks.append(node)
            elif (place := place_of(node.parent)).look.shows_text:
                if place.block is not before.block:
                    gap = _BLOCK_END
                elif breaks and not gap:
                    gap = _gap(breaks, places)
                if place.overrides or before.overrides:
                    gap = _with_overrides(before, gap, place)
                pieces.append(gap + text)
                if link := place.link:
                    links[link.target] = anchors[link] = None
                    link.text = (link.text + gap + text)[:_LINK_CHARACTERS] if link.text else text[:_LINK_CHARACTERS]
                before, gap, is_in_bare_link = place, "", False
                breaks.clear()
                room -= len(text)
                if room <= 0 and (room := self._settle()) <= 0:
                    break
        self._room, self._before = room, before
        self._gap = gap or (_gap(breaks, places) if piece.left_open else "")

    def _add_tag(self, tag: str, node: LexborNode) -> None:
        shown = "<" + tag[:20]
        for name, value in node.attributes.items():
            if value and name in _LAYOUT_ATTRIBUTES:
                shown += f" {name}={value[:_LAYOUT_CHARACTERS]}"
            else:
                shown += " " + name[:20]
        self.tags[shown + ">"] = None
        self._markup_room -= len(shown)


def _gap(breaks: list[LexborNode], places: Places) -> str:
    gap = ""
    for node in breaks:
        if not node.is_text_node:
            if places.of(node) is not NOWHERE:
                return _BLOCK_END
        elif places.of(node.parent).look.pixels:
            gap = " "
    return gap


def _with_overrides(before: Place, gap: str, after: Place) -> str:
    """Spell a change of direction between two texts as Unicode's control characters."""
    kept = 0 if gap == _BLOCK_END else len(set(before.overrides) & set(after.overrides))
    return POP * (len(before.overrides) - kept) + gap + "".join(control for control, _ in after.overrides[kept:])
