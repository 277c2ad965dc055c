"""Letters borrowed from another script to disguise a word. Text really written in that script keeps them."""

import re


def _pairs(disguises: str, letters: str) -> dict[str, str]:
    return dict(zip(disguises, letters, strict=True))


# Rare enough in their own right to be read as Latin everywhere.
LATIN_VARIANTS = (
    _pairs("ɑɡıȷɩǀƅꞵϲϹϳⲟⲞⲣⲢⲥⲤ", "agijilbbcCjoOpPcC")
    | _pairs("ᎪᏴᏟᎠᎬᏀᎻᎫᏦᏞᎷᏢᏒᏚᎢᏙᎳᏃ", "ABCDEGHJKLMPRSTVWZ")
    | _pairs("ꓮꓐꓚꓓꓰꓝꓖꓧꓲꓙꓗꓡꓟꓠꓳꓑꓣꓢꓔꓴꓦꓪꓫꓬꓜ", "ABCDEFGHIJKLMNOPRSTUVWXYZ")
)
_CYRILLIC_TWINS = _pairs("аеорсухАВЕКМНОРСТХУ", "aeopcyxABEKMHOPCTXY")
_GREEK_TWINS = _pairs("οανικρυχΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "oavikpuxABEZHIKMNOPTYX")
_TWINS = _CYRILLIC_TWINS | _GREEK_TWINS | _pairs("іјѕԁһԛԝӏүѵІЈЅԚԜӀҮѴҺԌօոսհզցՕՏՍ", "ijsdhqwlyvIJSQWIYVHGonuhqgOSU")
# These pass for Latin only in the company of Latin letters.
_COUSINS = _pairs("вкмнтпгиьшёїεβγητμωςσ", "bkmhtnrubweiebyntuwco")

_TO_LATIN = str.maketrans(_TWINS | _COUSINS)
_FROM_LATIN = [
    (re.compile(script), str.maketrans({latin: twin for twin, latin in twins.items()}))
    for script, twins in (("[\u0400-\u052f]", _CYRILLIC_TWINS), ("[\u0370-\u03ff]", _GREEK_TWINS))
]
_FOREIGN_LETTERS = frozenset(filter(str.isalpha, map(chr, range(0x370, 0x590))))
_LATIN_LETTER = re.compile("[A-Za-z]")
_MIXED_WORD = re.compile(r"\b(?=[^\WA-Za-z]*+[A-Za-z])(?=[^\W\u0370-\u058f]*+[\u0370-\u058f])\w++")
_FEW_CHANGES = 40


def unmask(text: str, unusual: set[str]) -> str:
    """Restore disguised words. `unusual` holds every character of `text` that is not ASCII."""
    foreign = unusual & _FOREIGN_LETTERS
    if not foreign or not _LATIN_LETTER.search(text):
        return text
    # Real Russian or Greek cannot get far on letters that look Latin.
    if foreign <= _TWINS.keys():
        return replace_characters(text, {letter: _TWINS[letter] for letter in foreign})
    return _MIXED_WORD.sub(_in_one_script, text)


def replace_characters(text: str, changes: dict[str, str]) -> str:
    """`str.translate`, but many times quicker for a few characters in a long text."""
    if len(changes) > _FEW_CHANGES:
        return text.translate(str.maketrans(changes))
    for old, new in changes.items():
        text = text.replace(old, new)
    return text


def _in_one_script(mixed: re.Match[str]) -> str:
    word = mixed[0]
    latin = word.translate(_TO_LATIN)
    # A word with a letter of its own script, and no Latin letter without a twin, is that script's.
    if any(letter in _FOREIGN_LETTERS and letter not in _TWINS for letter in word):
        for script, from_latin in _FROM_LATIN:
            native = word.translate(from_latin)
            if script.search(word) and not _LATIN_LETTER.search(native):
                return native
    return latin if _FOREIGN_LETTERS.isdisjoint(latin) else word
