"""Reduce text to one spelling: lower case, single spaces, and no disguised letters."""

import re
import unicodedata
from functools import lru_cache

from spamd.mail.text.lookalikes import LATIN_VARIANTS, replace_characters, unmask

# Control and formatting characters, fillers, variation selectors, and the marks that strike or smother letters.
_INVISIBLE = (
    "[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u0300-\u036f\u0488\u0489\u061c\u070f\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u1ab0-\u1aff\u1dc0-\u1dff\u200a-\u200f\u202a-\u202e\u2060-\u206f\u20d0-\u20ff\u3164\ud800-\udfff\ufe00-\ufe0f"
    "\ufe20-\ufe2f\ufeff\uffa0\ufff0-\ufffc\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_INVISIBLES = re.compile(_INVISIBLE + _INVISIBLE + "*")
# Accents, kana voicing marks, and the vowels and finals of Hangul, when they are stored apart from their letters.
_LOOSE_MARK = re.compile("[\u0300-\u036f\u1161-\u11c2\u3099\u309a]")
_DECOMPOSED = re.compile(f".{_LOOSE_MARK.pattern}{{1,3}}")
_MOST_COMPOSED = 5000
_BLANK_BRAILLE = "\u2800"
_DECORATED_LETTER = re.compile(r"(?:LATIN LETTER SMALL CAPITAL|(?:NEGATIVE \w+|PARENTHESIZED) LATIN \w+ LETTER) (\w)")
_KEYBOARD = str.maketrans(
    "\u2018\u2019\u201a\u02bc“”„\u2010\u2013\u2014øłđ",
    "''''\"\"\"---old",
)

_ASCII = bytes(range(128))
_CONTROLS = bytes([*range(9), *range(14, 32), 127])
_UPPER = bytes(range(ord("A"), ord("Z") + 1))
_KEEP_LINES = bytes.maketrans(_UPPER + b"\t\x0b\x0c\r", _UPPER.lower() + b"    ")
_ONE_LINE = _KEEP_LINES.replace(b"\n", b" ")
_SPACES = re.compile(rb"   *")


def fold(text: str, budget: int) -> bytes:
    """Return the start of `text` as one line of evidence, at most `budget` bytes of UTF-8."""
    return cut(_SPACES.sub(b" ", _fold(text, _ONE_LINE)).strip(), budget).rstrip()


def fold_lines(text: str, budget: int) -> bytes:
    """Like `fold`, for text that is short and squeezed already, and whose lines stay apart."""
    return cut(_fold(text, _KEEP_LINES), budget)


def search_forms(text: str) -> list[str]:
    """The text in any letter case and, if that differs, as it is folded and with no accents or curly quotes."""
    written = unicodedata.normalize("NFKC", text).casefold().replace("\0", " ")  # SQLite's text would end at a NUL.
    if text.isascii():
        return [written]
    bare = _INVISIBLES.sub("", unicodedata.normalize("NFD", _fold(text, _KEEP_LINES).decode())).translate(_KEYBOARD)
    return [written] if bare in ("", written) else [written, bare]


def squeeze(text: str) -> str:
    """Drop invisible characters and collapse white space."""
    return " ".join(_INVISIBLES.sub("", _composed(text)).replace(_BLANK_BRAILLE, " ").split())


def cut(evidence: bytes, budget: int) -> bytes:
    """Cut UTF-8 between characters."""
    if len(evidence) <= budget:
        return evidence
    while evidence[budget] & 0xC0 == 0x80:
        budget -= 1
    return evidence[:budget]


def _composed(text: str) -> str:
    """A letter at a time, because normalising a long run of marks takes quadratic time."""
    return _DECOMPOSED.sub(lambda letter: unicodedata.normalize("NFC", letter[0]), text, _MOST_COMPOSED)


def _fold(text: str, ascii_table: bytes) -> bytes:
    if not text.isascii():
        text = _fold_unicode(text)
    return text.encode().translate(ascii_table, _CONTROLS)


def _fold_unicode(text: str) -> str:
    # Most mail has only a few characters beyond ASCII, so work on those and not on the whole text.
    unusual = _beyond_ascii(text)
    if _LOOSE_MARK.search("".join(unusual)):
        text = _composed(text)
        unusual = _beyond_ascii(text)
    changes = {character: plain for character in unusual if (plain := _plain(character)) != character}
    unusual = unusual.difference(changes).union(*changes.values())
    plain = replace_characters(text, changes)
    unmasked = unmask(plain, unusual)
    letters = "".join(unusual)
    return plain if unmasked is plain and letters == letters.casefold() else unmasked.casefold()


def _beyond_ascii(text: str) -> set[str]:
    return set(text.encode(errors="surrogatepass").translate(None, _ASCII).decode(errors="surrogatepass"))


@lru_cache(maxsize=16384)
def _plain(character: str) -> str:
    if character.isspace() or character == _BLANK_BRAILLE:
        return " "
    if decorated := _DECORATED_LETTER.fullmatch(unicodedata.name(character, "")):
        return decorated[1]
    return LATIN_VARIANTS.get(character) or _INVISIBLES.sub("", unicodedata.normalize("NFKC", character))
