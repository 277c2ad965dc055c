"""What has been read of a message's parts so far: text, links and the first tags."""

import re
from collections.abc import Iterable, Iterator

from spamd.mail.stopwatch import Stopwatch
from spamd.mail.text.bidi import as_shown
from spamd.mail.text.folding import cut, fold

TEXT_BYTES = 1 << 18
MARKUP_BYTES = 300
_PIECE_CHARACTERS = 1 << 14

_PGP_BLOCK = re.compile(r"-----BEGIN PGP (?:MESSAGE|SIGNATURE|PUBLIC KEY BLOCK)-----(?>[^-]{1,999}+|-(?!----)){0,999}+")
# A whole line, the checksum, or the short last line.
_CIPHERTEXT = re.compile(r"(?<!\S)(?:[\w+/]{40,}+=*+|=[\w+/]{4}|[\w+/]++(?:=++|(?=\s++=[\w+/]{4}\s)))(?!\S)", re.A)


class Page:
    __slots__ = ("_texts", "anchors", "html_parts", "links", "markup_room", "stopwatch", "tags")

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.stopwatch = stopwatch
        self.links: dict[str, None] = {}  # Each once, in order. So are the tags.
        self.tags: dict[str, None] = {}
        self.anchors: list[tuple[str, str]] = []  # The target and text of the first links in HTML.
        self.markup_room = MARKUP_BYTES
        self.html_parts = 0
        self._texts: list[str] = []

    def add_text(self, text: str) -> None:
        if text and not text.isspace():
            self._texts.append(text)

    def is_empty(self) -> bool:
        return not self._texts and not any(self.links)

    def folded_text(self) -> bytes:
        """Return all of it, or past `TEXT_BYTES` its start and its end."""
        text = _without_ciphertext("\n".join(self._texts))
        if len(text) <= _PIECE_CHARACTERS:
            return fold(as_shown(text), TEXT_BYTES)
        pieces = list(_pieces(text))
        start = self._folded(pieces)
        end = self._folded(reversed(pieces[len(start) :]))
        whole = b" ".join(filter(None, start + end[::-1]))
        if len(whole) <= TEXT_BYTES:
            return whole
        tail = whole[1 - TEXT_BYTES // 2 :].decode(errors="ignore").encode()
        return cut(whole, TEXT_BYTES // 2).rstrip() + b" " + tail.lstrip()

    def _folded(self, pieces: Iterable[str]) -> list[bytes]:
        """Fold pieces until they fill half of `TEXT_BYTES` or the time is up, but at least two."""
        folded: list[bytes] = []
        for piece in pieces:
            if len(folded) >= 2 and (sum(map(len, folded)) >= TEXT_BYTES // 2 or self.stopwatch.is_up()):
                break
            folded.append(fold(as_shown(piece), TEXT_BYTES))
        return folded


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        middle, end = start + _PIECE_CHARACTERS // 2, start + _PIECE_CHARACTERS
        if end < len(text):
            end = text.rfind("\n", middle, end) + 1 or text.rfind(" ", middle, end) + 1 or end
        yield text[start:end]
        start = end


def _without_ciphertext(text: str) -> str:
    """The ciphertext of inline PGP is no words. Anything else between its markers is read."""
    return _PGP_BLOCK.sub(lambda block: _CIPHERTEXT.sub("", block[0]), text, 4)
