"""CSS lengths in pixels, calc() and its kin included. Values are short and in lower case."""

import math
import re
from functools import lru_cache

NORMAL_PIXELS = 16.0

_LENGTH = re.compile(r"([-+]?(?:\d{1,9}(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,2})?)([a-z%]*)")
_PIXELS_PER = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 38, "mm": 3.8, "rem": 16, "vw": 10, "vh": 10}
_SHARE_PER = {"em": 1, "%": 0.01, "ex": 0.5, "ch": 0.5}
_INNERMOST = re.compile(r"([a-z]*+)\(([^()]*+)\)")
_SIGN = re.compile(r"\s([-+])\s")
_OPERATOR = re.compile(r"([*/])")


@lru_cache(maxsize=1024)
def font_size(size: str) -> tuple[float | None, float]:
    """Return a size in pixels, or None and a multiple of the inherited size."""
    of_nothing, of_one, usual = (pixels_of(size, NORMAL_PIXELS, whole=em, em=em) for em in (0, 1, NORMAL_PIXELS))
    if size in ("smaller", "larger") or (usual < 0 and "(" not in size):
        return None, 1
    if not of_nothing and usual > 0 and math.isclose(usual, of_one * NORMAL_PIXELS, rel_tol=0.01):
        return None, of_one
    return max(0, usual), 1


def pixels_of(length: str, otherwise: float, *, whole: float = 1000, em: float = NORMAL_PIXELS) -> float:
    """Measure a length, where 100% is `whole`. A keyword measures `otherwise`."""
    if not length:
        return otherwise
    try:
        while call := _INNERMOST.search(length):
            arguments = sorted(_sum(argument, whole, em) for argument in call[2].split(","))
            chosen = {"": 0, "calc": 0, "min": 0, "clamp": 1, "max": -1}[call[1]]
            length = f"{length[: call.start()]}{arguments[chosen]:.4f}{length[call.end() :]}"
        return _measure(length, whole, em)
    except (LookupError, ZeroDivisionError):
        return otherwise


def _sum(terms: str, whole: float, em: float) -> float:
    pieces = ["+", *_SIGN.split(terms)]
    total = 0.0
    for sign, term in zip(pieces[::2], pieces[1::2], strict=True):
        factors = ["*", *_OPERATOR.split(term)]
        product = 1.0 if sign == "+" else -1.0
        for operator, factor in zip(factors[::2], factors[1::2], strict=True):
            number = _measure(factor.strip(), whole, em)
            product = product * number if operator == "*" else product / number
        total += product
    return total


def _measure(length: str, whole: float, em: float) -> float:
    parsed = _LENGTH.fullmatch(length)
    if parsed is None:
        raise LookupError(length)
    number, unit = float(parsed[1]), parsed[2]
    if unit in _SHARE_PER:
        return number * _SHARE_PER[unit] * (whole if unit == "%" else em)
    return number * _PIXELS_PER[unit]
