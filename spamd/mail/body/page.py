"""What has been read of a message's parts so far: text, links and the first tags."""

import re
from collections.abc import Iterable, Iterator

from spamd.mail.stopwatch import Stopwatch
from spamd.mail.text.bidi import as_shown
from spamd.mail.text.folding import cut, fold_piece

TEXT_BYTES = 1 << 18
MARKUP_BYTES = 300
_PIECE_CHARACTERS = 1 << 14

_MARKER = re.compile(r"(-----(?:BEGIN|END) PGP (?:MESSAGE|SIGNATURE|PUBLIC KEY BLOCK)-----)")
_LINE = re.compile(r"(?<!\S)(?:[A-Za-z0-9+/]{40,}+=*+|[A-Za-z0-9+/]++=++)(?!\S)")
# What follows the last whole line: a short one, and the checksum.
_TAIL = re.compile(r"(?<!\S)(?:(?>[A-Za-z0-9+/=]{4}){1,10}+[\s>]{1,9}+)?(?:=[A-Za-z0-9+/]{4}[\s>]{0,9}+)?\Z")
_TAIL_CHARACTERS = 70
_MOST_MARKERS = 8
_MOST_CHARACTERS = 1 << 20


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
        text = without_ciphertext("\n".join(self._texts))
        if len(text) <= _PIECE_CHARACTERS:
            return cut(fold_piece(as_shown(text)), TEXT_BYTES)
        pieces = list(_pieces(text))
        start = self._folded(pieces, TEXT_BYTES // 2)
        end = self._folded(reversed(pieces[len(start) :]), TEXT_BYTES - sum(map(len, start)))
        whole = b" ".join(filter(None, start + end[::-1]))
        if len(whole) <= TEXT_BYTES:
            return whole
        tail = whole[1 - TEXT_BYTES // 2 :].decode(errors="ignore").encode()
        return cut(whole, TEXT_BYTES // 2).rstrip() + b" " + tail.lstrip()

    def _folded(self, pieces: Iterable[str], room: int) -> list[bytes]:
        """Fold pieces until they fill the room or the time is up, but at least two."""
        folded: list[bytes] = []
        for piece in pieces:
            if len(folded) >= 2 and (room <= 0 or self.stopwatch.is_up()):
                break
            folded.append(fold_piece(as_shown(piece)))
            room -= len(folded[-1])
        return folded


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        middle, end = start + _PIECE_CHARACTERS // 2, start + _PIECE_CHARACTERS
        if end < len(text):
            end = text.rfind("\n", middle, end) + 1 or text.rfind(" ", middle, end) + 1 or end
        yield text[start:end]
        start = end


def without_ciphertext(text: str) -> str:
    """Leave out the ciphertext of inline PGP, which is no words. Anything else between its markers is read."""
    if "-----BEGIN PGP" not in text:
        return text
    pieces = _MARKER.split(text, _MOST_MARKERS)
    for index in range(2, len(pieces), 2):
        if "BEGIN" in pieces[index - 1]:
            piece = pieces[index]
            if index + 1 < len(pieces) and (tail := _TAIL.search(piece.rstrip(), len(piece) - _TAIL_CHARACTERS)):
                piece = piece[: tail.start()]
            pieces[index] = _LINE.sub("", piece[:_MOST_CHARACTERS]) + piece[_MOST_CHARACTERS:]
    return "".join(pieces)
