"""Leave out the ciphertext of inline PGP, which is no words. Anything else between its markers is still read."""

import re

_MARKER = re.compile(r"(-----(?:BEGIN|END) PGP (?:MESSAGE|SIGNATURE|PUBLIC KEY BLOCK)-----)")
_LINE = re.compile(r"(?<!\S)(?:[A-Za-z0-9+/]{40,}+=*+|[A-Za-z0-9+/]++=++)(?!\S)")
# What follows the last whole line: a short one, and the checksum.
_TAIL = re.compile(r"(?<!\S)(?:(?>[A-Za-z0-9+/=]{4}){1,10}+[\s>]{1,9}+)?(?:=[A-Za-z0-9+/]{4}[\s>]{0,9}+)?\Z")
_TAIL_CHARACTERS = 70


def without_ciphertext(text: str, is_inside: bool) -> tuple[str, bool]:
    """Text may come in pieces, so this takes and returns whether a block is open."""
    if not is_inside and "-----BEGIN PGP" not in text:
        return text, False
    pieces = _MARKER.split(text)
    for index, piece in enumerate(pieces):
        if index % 2:
            is_inside = "BEGIN" in piece
        elif is_inside:
            if index + 1 < len(pieces) and (tail := _TAIL.search(piece.rstrip(), len(piece) - _TAIL_CHARACTERS)):
                piece = piece[: tail.start()]
            pieces[index] = _LINE.sub("", piece)
    return "".join(pieces), is_inside
