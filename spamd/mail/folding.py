"""Reduce text to one spelling: lower case, single spaces, and no disguised letters."""

import re
import unicodedata

_INVISIBLE = (
    "\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u0300-\u036f\u0488\u0489\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u1ab0-\u1aff"
    "\u1dc0-\u1dff\u200b-\u200f\u202a-\u202e\u2060-\u206f\u20d0-\u20ff\u3164\ud800-\udfff\ufe00-\ufe0f\ufe20-\ufe2f"
    "\ufeff\uffa0\ufff0-\ufffc\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_INVISIBLES = re.compile(f"[{_INVISIBLE}][{_INVISIBLE}]*")
_CONTROLS = bytes([*range(9), *range(14, 32), 127])
_UPPER = bytes(range(65, 91))
_LOWER_CASE = bytes.maketrans(_UPPER + b"\t\x0b\x0c\r", _UPPER.lower() + b"    ")
_SPACES = re.compile(rb"   *")

_CYRILLIC_TWINS = dict(zip("аеорсухАВЕКМНОРСТХУ", "aeopcyxABEKMHOPCTXY", strict=True))
_LOOK_ALIKES = _CYRILLIC_TWINS | dict(
    zip("іјѕԁһԛԝӏІЈЅԚԜӀοανικρυχΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "ijsdhqwlIJSQWIoavikpuxABEZHIKMNOPTYX", strict=True)
)
_TO_LATIN = str.maketrans(_LOOK_ALIKES)
_FOREIGN_WORD = re.compile(r"\b[a-zA-Z]*+[\u0370-\u058f]\w*")


def fold(text: str, budget: int) -> bytes:
    """Return the start of `text` as one line of evidence, at most `budget` bytes of UTF-8."""
    window = budget + budget // 4
    folded = _fold_all(text[:window], " ")
    if len(folded) < budget and len(text) > window:
        folded = _fold_all(squeeze(text)[:window], " ")
    return cut(folded.strip(), budget)


def fold_lines(text: str, budget: int) -> bytes:
    """Like `fold`, for text that is short already and whose lines stay apart."""
    return cut(_fold_all(text, "\n"), budget)


def squeeze(text: str) -> str:
    """Drop invisible characters and collapse white space."""
    return " ".join(_INVISIBLES.sub("", text).split())


def cut(evidence: bytes, budget: int) -> bytes:
    """Cut UTF-8 between characters."""
    if len(evidence) <= budget:
        return evidence
    while evidence[budget] & 0xC0 == 0x80:
        budget -= 1
    return evidence[:budget]


def _fold_all(text: str, line_break: str) -> bytes:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _INVISIBLES.sub("", text))
        text = _FOREIGN_WORD.sub(_unmask_word, text).casefold()
    return _SPACES.sub(b" ", text.replace("\n", line_break).encode().translate(_LOWER_CASE, _CONTROLS))


def _unmask_word(word: re.Match[str]) -> str:
    latin = word[0].translate(_TO_LATIN)
    return latin if latin.isascii() else word[0]
