"""The rules of a page's <style> elements, for selectors made of tags, classes and ids."""

import re
from typing import NamedTuple

from spamd.mail.styles import without_comments

MAX_RULES = 30_000
MAX_RULE_CHECKS = 200_000

_BLOCK = re.compile(r"([^{}]*+)(?:\{([^{}]*+)\}|(\{)|\}|\Z)")
_UNCONDITIONAL = re.compile(
    r"@media\s*+(?:only\s++)?(?:screen|all)?\s*+(?:and\s*+)?(?:\(\s*min-width\s*:\s*\d{1,3}\w*\s*\))?"
)
_MATTERS = re.compile(r"color|background|font|display|visibility|opacity|overflow|position|indent|:\s*-|clip|transform")
_SELECTOR = re.compile(r"[\w\s.#>*-]{1,200}")
_NAME = re.compile(r"[.#]?[\w-]+|\*")


class _Rule(NamedTuple):
    specificity: int
    position: int
    declarations: str
    own_names: list[str]
    ancestor_names: list[str]


class Stylesheet:
    """Names are spelt as in a selector: `td`, `.class`, `#id`."""

    def __init__(self, css: str) -> None:
        self._rules: dict[str, list[_Rule]] = {}
        self._ancestor_names: set[str] = set()
        self._matched: dict[tuple[str, str | None, str | None, frozenset[str]], tuple[str, frozenset[str]]] = {}
        self._checks = 0
        for position, (selectors, declarations) in enumerate(_screen_rules(css)):
            for selector in selectors.split(",", 50):
                self._add(selector, position, declarations)

    def __bool__(self) -> bool:
        return bool(self._rules)

    def match(
        self, tag: str, classes: str | None, identifier: str | None, ancestors: frozenset[str]
    ) -> tuple[str, frozenset[str]]:
        """Return an element's declarations, weakest first, and the `ancestors` to pass for its children."""
        key = (tag, classes, identifier, ancestors)
        matched = self._matched.get(key)
        if matched is None:
            names = {"*", tag, f"#{identifier}".lower()}
            if classes:
                names.update(["." + name for name in classes.lower().split()])
            inside = names & self._ancestor_names
            matched = (
                self._declarations(names, ancestors),
                ancestors | inside if inside and len(ancestors) < 50 else ancestors,
            )
            self._matched[key] = matched
        return matched

    def _declarations(self, names: set[str], ancestors: frozenset[str]) -> str:
        if self._checks > MAX_RULE_CHECKS:
            return ""
        rules = [rule for name in names & self._rules.keys() for rule in self._rules[name]]
        self._checks += len(rules)
        rules = [
            rule for rule in rules if names.issuperset(rule.own_names) and ancestors.issuperset(rule.ancestor_names)
        ]
        return ";".join([rule.declarations for rule in sorted(rules)[-20:]])

    def _add(self, selector: str, position: int, declarations: str) -> None:
        self._checks += 4
        if self._checks > MAX_RULE_CHECKS // 2 or not _SELECTOR.fullmatch(selector):
            return
        *above, subject = selector.replace(">", " ").split() or [""]
        own_names = _NAME.findall(subject)
        if own_names:
            ancestor_names = _NAME.findall(" ".join(above)) if above else []
            specificity = 10_000 * selector.count("#") + 100 * selector.count(".") + len(above) + subject[0].isalpha()
            rule = _Rule(specificity, position, declarations, own_names, ancestor_names)
            self._rules.setdefault(own_names[-1], []).append(rule)
            self._ancestor_names.update(ancestor_names)


def _screen_rules(css: str) -> list[tuple[str, str]]:
    """Return the selectors and declarations that apply on any desktop screen and can affect visibility."""
    css = without_comments(css.lower()).replace("<!--", "").replace("-->", "")
    rules = []
    conditions: list[bool] = []  # One for each open at-rule: whether it, and all around it, always hold.
    for count, block in enumerate(_BLOCK.finditer(css)):
        if count > MAX_RULES:
            break
        prelude, declarations, opens = block.groups()
        applies = not conditions or conditions[-1]
        if opens:
            conditions.append(applies and _UNCONDITIONAL.fullmatch(prelude.rpartition(";")[2].strip()) is not None)
        elif declarations is None:
            del conditions[-1:]
        elif applies and _MATTERS.search(declarations):
            rules.append((prelude.rpartition(";")[2], declarations[:2000]))
    return rules
