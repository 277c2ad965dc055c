"""What a reader sees of a message's text and HTML parts: words, links and the tags that shape them."""

from collections.abc import Iterable

from spamd.mail.armour import without_ciphertext
from spamd.mail.bidi import as_shown
from spamd.mail.folding import squeeze
from spamd.mail.html.gathering import Findings, gather
from spamd.mail.html.skimming import skim
from spamd.mail.html.styles import BLOCK_END
from spamd.mail.stopwatch import LAST, OutOfTime, Stopwatch

# Text is squeezed at most once per this many characters.
_SLACK_CHARACTERS = 400
_TEXT_WINDOW = 1 << 14
_MOST_ANCHORS = 20
_LINK_CHARACTERS = 200
# So that padding enough to use up the time is itself evidence.
_SKIMMED_MARK = "<too costly to read>"


class Page:
    """Gathers parts until it holds `text_characters` of visible text."""

    def __init__(self, text_characters: int, markup_characters: int, stopwatch: Stopwatch) -> None:
        self.found = Findings(text_characters + _SLACK_CHARACTERS, markup_characters)
        self.links, self._pieces = self.found.links, self.found.pieces
        self._settled = ""
        self._wanted = text_characters
        self._stopwatch = stopwatch
        self._is_in_armour = False

    @property
    def text(self) -> str:
        return self._settled + self._unsettled()[0]

    @property
    def anchors(self) -> list[tuple[str, str]]:
        """The target and visible text of the first links in HTML. A picture has none."""
        first = self.found.anchors[:_MOST_ANCHORS]
        return [(link.target, as_shown("".join(link.text)[:_LINK_CHARACTERS]).strip()) for link in first]

    def is_full(self) -> bool:
        return self.found.text_room <= 0 and self._settle() <= 0

    def characters(self) -> int:
        """How much visible text there is, or at least as much as was wanted."""
        self._settle()
        return len(self._settled.strip())

    def add_text(self, pieces: Iterable[str]) -> None:
        for text in pieces:
            self._add_plain(text)
            if len(text) > _TEXT_WINDOW and self.is_full():
                break
        self._pieces.append(BLOCK_END)

    def add_html(self, html: bytes) -> None:
        done, before = 0, self._progress()
        try:
            for start in gather(html, self.found, self._stopwatch):
                if self.is_full():
                    break
                if start > done:
                    done, before = start, self._progress()
        except OutOfTime:
            # The slice in hand is skimmed from its start.
            self._settled, self._pieces[:], self._is_in_armour, self.found.text_room = before
            self._pieces.append(BLOCK_END)
            self.found.tags = {_SKIMMED_MARK: None} | self.found.tags
            for text, targets in skim(html, done, self._stopwatch):
                self._add_plain(text)
                self.links.update(dict.fromkeys(targets))
                if self.is_full():
                    break
        self._pieces.append(BLOCK_END)

    def _progress(self) -> tuple[str, list[str], bool, int]:
        return self._settled, self._pieces.copy(), self._is_in_armour, self.found.text_room

    def _add_plain(self, text: str) -> None:
        """Add it a little at a time, while there is room. When the time is up, only its end is still read."""
        start = 0
        while start < len(text) and not (start and self.is_full()):
            end = start + _TEXT_WINDOW
            if end < len(text):
                middle = start + _TEXT_WINDOW // 2
                end = text.rfind("\n", middle, end) + 1 or text.rfind(" ", middle, end) + 1 or end
            if end + _TEXT_WINDOW >= len(text) or not self._stopwatch.is_past(LAST):
                self._pieces.append(as_shown(text[start:end]))
                self.found.text_room -= len(self._pieces[-1])
            start = end

    def _unsettled(self) -> tuple[str, bool]:
        return without_ciphertext(as_shown("".join(self._pieces), BLOCK_END), self._is_in_armour)

    def _settle(self) -> int:
        """Squeeze the new text, so that padding uses up no room, and return the room that is left."""
        text, self._is_in_armour = self._unsettled()
        self._pieces.clear()
        self._settled += squeeze(f"[{text}]")[1:-1].removeprefix(" " if self._settled.endswith(" ") else "")
        missing = self._wanted - len(self._settled)
        self.found.text_room = missing + _SLACK_CHARACTERS if missing > 0 else 0
        return self.found.text_room
