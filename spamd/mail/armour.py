"""Leave out the ciphertext of inline PGP, which is no words. Anything else between its markers is still read."""

import re

_MARKER = re.compile(r"(-----(?:BEGIN|END) PGP (?:MESSAGE|SIGNATURE|PUBLIC KEY BLOCK)-----)")
_LINE = re.compile(r"(?<!\S)(?:[A-Za-z0-9+/]{40,}+=*+|[A-Za-z0-9+/]++=++)(?!\S)")
# What follows the last whole line: a short one, and the checksum.
_TAIL = re.compile(r"(?<!\S)(?:(?>[A-Za-z0-9+/=]{4}){1,10}+[\s>]{1,9}+)?(?:=[A-Za-z0-9+/]{4}[\s>]{0,9}+)?\Z")
_TAIL_CHARACTERS = 70
_MOST_MARKERS = 8
_MOST_CHARACTERS = 1 << 20


def without_ciphertext(text: str) -> str:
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
