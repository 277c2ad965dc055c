"""Text that a right-to-left override turns round, in the order in which it is shown."""

import re

LEFT_TO_RIGHT, RIGHT_TO_LEFT, POP = "\u202d\u202e\u202c"
# A run that keeps its own direction inside the override.
_INNER_RUN = "[\u202a\u202b\u202d\u2066-\u2068][^\u202a-\u202e\u2066-\u2069\n]*+[\u202c\u2069]?"
_RIGHT_TO_LEFT_LETTERS = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+")
_NOT_LETTERS = re.compile(r"[\W\d_]+")


def as_shown(text: str, paragraph_end: str = "\n") -> str:
    if RIGHT_TO_LEFT not in text:
        return text
    return re.sub(f"{RIGHT_TO_LEFT}((?>{_INNER_RUN}|[^{POP}{paragraph_end}])*+){POP}?", _turned, text)


def _turned(override: re.Match[str]) -> str:
    letters = _NOT_LETTERS.sub("", override[1])
    is_arabic_or_hebrew = 2 * len(_RIGHT_TO_LEFT_LETTERS.sub("", letters)) < len(letters)
    if is_arabic_or_hebrew:
        return override[1]
    return re.sub(_INNER_RUN, lambda run: run[0][::-1], override[1])[::-1]
