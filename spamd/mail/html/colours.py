"""CSS and HTML colours, as far as needed to tell whether text stands out from its background."""

import colorsys
import re
from functools import lru_cache

# A colour is 0xRRGGBB, or one of these.
UNKNOWN = -1
TRANSPARENT = -2
WHITE, BLACK, BLUE = 0xFFFFFF, 0x000000, 0x0000EE

_NAMED = {
    "black": 0x000000, "silver": 0xC0C0C0, "gray": 0x808080, "grey": 0x808080, "white": 0xFFFFFF, "maroon": 0x800000,
    "red": 0xFF0000, "purple": 0x800080, "fuchsia": 0xFF00FF, "green": 0x008000, "lime": 0x00FF00, "olive": 0x808000,
    "yellow": 0xFFFF00, "navy": 0x000080, "blue": 0x0000FF, "teal": 0x008080, "aqua": 0x00FFFF, "orange": 0xFFA500,
    "snow": 0xFFFAFA, "ivory": 0xFFFFF0, "whitesmoke": 0xF5F5F5, "ghostwhite": 0xF8F8FF, "floralwhite": 0xFFFAF0,
    "mintcream": 0xF5FFFA, "azure": 0xF0FFFF, "aliceblue": 0xF0F8FF, "seashell": 0xFFF5EE, "honeydew": 0xF0FFF0,
    "transparent": TRANSPARENT,
}  # fmt: skip
_HEX = re.compile(r"#?([0-9a-f]{6})([0-9a-f]{2})?|#([0-9a-f]{3})([0-9a-f])?")
_NUMBER = re.compile(r"(\d{1,3}(?:\.\d+)?|\.\d+)(%?)")
_FAINTEST_ALPHA, _SOLID_ALPHA = 0.1, 0.9
# The sum over red, green and blue. #eee on white can still be read, and #f5f5f5 cannot.
_LEAST_DIFFERENCE = 40


@lru_cache(maxsize=1024)
def parse_colour(value: str) -> int:
    """Read a short lower-case value as the colour of text."""
    colour, alpha = _with_alpha(value)
    return TRANSPARENT if alpha < _FAINTEST_ALPHA else colour


@lru_cache(maxsize=1024)
def parse_background(value: str) -> int:
    """A tint mixes with what lies behind it, so that white text can be read on a white one."""
    if value == "none":
        return TRANSPARENT
    return UNKNOWN if _FAINTEST_ALPHA <= _with_alpha(value)[1] < _SOLID_ALPHA else parse_colour(value)


def _with_alpha(value: str) -> tuple[int, float]:
    if digits := _HEX.fullmatch(value):
        full, alpha = digits[1] or "".join(digit * 2 for digit in digits[3]), digits[2] or (digits[4] or "f") * 2
        return int(full, 16), int(alpha, 16) / 255
    found = _NUMBER.findall(value)
    numbers = [float(number) / (100 if percent else 1) for number, percent in found]
    if not value.startswith(("rgb", "hsl")) or len(numbers) < 3:
        return _NAMED.get(value, UNKNOWN), 1
    if value.startswith("hsl"):
        shares = colorsys.hls_to_rgb(numbers[0] / 360, min(numbers[2], 1), min(numbers[1], 1))
    else:
        scale = 1 if found[0][1] else 255
        shares = (numbers[0] / scale, numbers[1] / scale, numbers[2] / scale)
    colour = int.from_bytes(bytes(round(255 * min(abs(share), 1)) for share in shares))
    return colour, numbers[3] if len(numbers) > 3 else 1


@lru_cache(maxsize=1024)
def is_legible(text: int, background: int) -> bool:
    if text < 0 or background < 0:
        return text != TRANSPARENT
    difference = (
        abs((text >> 16) - (background >> 16))
        + abs((text >> 8 & 255) - (background >> 8 & 255))
        + abs((text & 255) - (background & 255))
    )
    return difference >= _LEAST_DIFFERENCE
