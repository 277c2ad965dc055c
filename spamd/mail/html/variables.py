"""CSS variables, which an element inherits and may set."""

import re

_DEFINITION = re.compile(r"(?:^|;)\s*+(--[\w-]++)\s*+:([^;!]*+)(!?)[^;]*+")
_USE = re.compile(r"(?i:var)\(\s*+(--[\w-]++)\s*+(?:,((?>[^();]++|\([^();]*+\))*+))?\)")
# Variables that use each other can double in length at every turn.
_TURNS = 8
_LONGEST_VALUE = 200
_MOST_USES = 200


def substituted(style: str, inherited: dict[str, str]) -> tuple[str, dict[str, str]]:
    """Return the declarations with no variable left in them, and the variables that the element's children get."""
    defined = sorted(_DEFINITION.findall(style), key=lambda definition: definition[2])
    own = {name: value.strip()[:_LONGEST_VALUE] for name, value, _ in defined}
    variables = inherited | own if own else inherited

    def value(use: re.Match[str]) -> str:
        return variables.get(use[1]) or (use[2] or "unset").strip()

    style = _DEFINITION.sub("", style)
    for _ in range(_TURNS):
        style, uses = _USE.subn(value, style, _MOST_USES)
        if not uses:
            break
    return style.replace("--", ""), variables
