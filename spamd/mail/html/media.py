"""Whether the rules inside an at-rule, such as @media, apply where mail is read."""

import re

from spamd.mail.html.lengths import pixels_of
from spamd.mail.memo import Memo

# In rising order, so that nested at-rules hold as surely as the least of them.
NEVER, SOMETIMES, ON_A_DESKTOP = range(3)

_DESKTOP, _PHONE = {"width": 1000, "height": 800}, {"width": 375, "height": 700}
_QUERY = re.compile(r"\s*+(not\b|only\b|)\s*+([a-z]*+)(.*)", re.S)
_FEATURE = re.compile(r"\(([^()]*+)\)")
_ALTERNATIVE = re.compile(r",|\bor\b")
_RANGE = re.compile(r"\(([^()<>]++)([<>])=?\s*+(width|height)\s*+([^()]*+)\)")
_SIZE = re.compile(r"(min-|max-|)(?:device-)?(width|height)(?:([:<>])=?(.+))?")
_ALWAYS_SUPPORTED = re.compile(r"@layer\b[^(]*+|@supports\s*+\(\s*+display\s*+:\s*+(?:none|block|flex|grid)\s*+\)")
_LONGEST = 1000


def _holds(prelude: str) -> int:
    if not prelude.startswith("@media") or len(prelude) > _LONGEST:
        return ON_A_DESKTOP if _ALWAYS_SUPPORTED.fullmatch(prelude) else SOMETIMES
    queries = _ALTERNATIVE.split(_RANGE.sub(_as_bounds, prelude.removeprefix("@media")))
    on_desktop = [_matches(query, _DESKTOP) for query in queries]
    if True in on_desktop:
        return ON_A_DESKTOP
    return SOMETIMES if None in on_desktop or any(_matches(query, _PHONE) for query in queries) else NEVER


def _as_bounds(found: re.Match[str]) -> str:
    """Spell `(1px < width < 9px)` as `(width>1px)(width<9px)`."""
    length, comparison, side, rest = found.groups()
    return f"({side}{'>' if comparison == '<' else '<'}{length})({side}{rest})"


def _matches(query: str, screen: dict[str, int]) -> bool | None:
    """None means that it depends on something other than the screen's size."""
    parsed = _QUERY.match(query)
    prefix, medium, features = parsed.groups() if parsed else ("", "", "")
    tests = [medium in ("", "all", "screen"), *(_fits(feature, screen) for feature in _FEATURE.findall(features))]
    if None in tests and False not in tests:
        return None
    return all(tests) != (prefix == "not")


def _fits(feature: str, screen: dict[str, int]) -> bool | None:
    size = _SIZE.fullmatch("".join(feature.split()))
    if size is None:
        return None
    bound, side, comparison, length = size.groups("")
    if (pixels := pixels_of(length or "0", -1)) < 0:
        return None
    if bound == "max-" or comparison == "<":
        return screen[side] <= pixels
    return screen[side] == pixels if comparison == ":" and not bound else screen[side] >= pixels


# From an at-rule's opening words, trimmed and in lower case.
holds = Memo(_holds, entries=256, longest=200).__getitem__
