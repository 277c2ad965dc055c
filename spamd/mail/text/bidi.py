"""Text that a right-to-left override turns round, in the order in which it is shown."""

import re

from spamd.mail.text.folding import squeeze

LEFT_TO_RIGHT, RIGHT_TO_LEFT, POP = "\u202d\u202e\u202c"
_POPS = POP + "\u2069"
_DEEPEST = 125  # As in Unicode's own algorithm.
_CONTROL = re.compile("([\u202a-\u202e\u2066-\u2069])")
_CONTROLS = re.compile("[\u202a-\u202e\u2066-\u2069]+")
_RIGHT_TO_LEFT_LETTERS = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+")
_NOT_LETTERS = re.compile(r"[\W\d_]+")


def as_shown(text: str, paragraph_end: str = "\n") -> str:
    if RIGHT_TO_LEFT not in text:
        return text
    if not squeeze(text):  # Padding, with nothing to turn.
        return _CONTROLS.sub("", text)
    return paragraph_end.join([_paragraph(one) if RIGHT_TO_LEFT in one else one for one in text.split(paragraph_end)])


def _paragraph(text: str) -> str:
    first, *rest = _CONTROL.split(text)
    # Each open run's control character, and its pieces as they are stored.
    runs = [("", [first])]
    for control, piece in zip(rest[::2], rest[1::2], strict=True):
        if control in _POPS:
            _close(runs)
        elif len(runs) <= _DEEPEST:
            runs.append((control, []))
        runs[-1][1].append(piece)
    while len(runs) > 1:
        _close(runs)
    return "".join(runs[0][1])


def _close(runs: list[tuple[str, list[str]]]) -> None:
    if len(runs) > 1:
        control, pieces = runs.pop()
        text = "".join(pieces)
        # A run keeps its own direction, so inside an override it is stored backwards, to be turned with the rest.
        is_turned = (control == RIGHT_TO_LEFT) != (runs[-1][0] == RIGHT_TO_LEFT)
        runs[-1][1].append(text[::-1] if is_turned and not _is_arabic_or_hebrew(text) else text)


def _is_arabic_or_hebrew(text: str) -> bool:
    letters = _NOT_LETTERS.sub("", text)
    return 2 * len(_RIGHT_TO_LEFT_LETTERS.sub("", letters)) < len(letters)
