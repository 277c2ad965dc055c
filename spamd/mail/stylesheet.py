"""The rules of a page's <style> elements, for selectors made of tags, classes and ids."""

import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from spamd.mail.styles import without_comments

MAX_RULES = 20_000
MAX_RULE_CHECKS = 50_000
_RULES_PER_ELEMENT = 10
_MAX_ANCESTOR_NAMES = 50
_CACHED_CHARACTERS = 20_000

_BLOCK = re.compile(r"([^{}]*+)(?:\{([^{}]*+)\}|(\{)|\}|\Z)")
_UNCONDITIONAL = re.compile(
    r"@media\s*+(?:only\s++)?(?:screen|all)?\s*+(?:and\s*+)?(?:\(\s*min-width\s*:\s*\d{1,3}\w*\s*\))?"
)
_MATTERS = re.compile(r"color|background|font|display|visibility|opacity|overflow|position|indent|:\s*-|clip|transform")
_COMPOUND = r"(?:\*|[.#]?[\w-]++){1,8}+"
_SELECTOR = re.compile(rf"((?:{_COMPOUND}[\s>]++){{0,8}}+)({_COMPOUND})")
_NAME = re.compile(r"[.#]?[\w-]+|\*")


class _Rule(NamedTuple):
    specificity: int
    position: int
    declarations: str
    own_names: list[str]
    ancestor_names: list[str]


_Element = tuple[str, str | None, str | None, frozenset[str]]


class Stylesheet(dict[_Element, tuple[str, frozenset[str]]]):
    """Maps (tag, class, id, ancestors) to the element's declarations, weakest first, and its children's `ancestors`.

    Names are spelt as in a selector: `td`, `.class`, `#id`. `ancestors` keeps only those that some rule asks about.
    """

    def __init__(self, css: str) -> None:
        # Newsletters repeat their templates.
        index = _index if len(css) < _CACHED_CHARACTERS else _index.__wrapped__
        self._rules, self._ancestor_names = index(css)
        self._checks = 0

    def __bool__(self) -> bool:
        return bool(self._rules)

    def __missing__(self, element: _Element) -> tuple[str, frozenset[str]]:
        tag, classes, identifier, ancestors = element
        names = {"*", tag}
        if classes:
            names.update(("." + classes.lower().replace(" ", " .")).split())
        if identifier:
            names.add("#" + identifier.lower())
        declarations = ""
        if self._checks < MAX_RULE_CHECKS and not self._rules.keys().isdisjoint(names):
            declarations = self._declarations(names, ancestors)
        if not self._ancestor_names.isdisjoint(names) and len(ancestors) < _MAX_ANCESTOR_NAMES:
            ancestors |= names & self._ancestor_names
        self[element] = declarations, ancestors
        return declarations, ancestors

    def _declarations(self, names: set[str], ancestors: frozenset[str]) -> str:
        matching = []
        for name in names:
            for rule in self._rules.get(name, ()):
                self._checks += 1
                if names.issuperset(rule.own_names) and ancestors.issuperset(rule.ancestor_names):
                    matching.append(rule)
        return ";".join([rule.declarations for rule in sorted(matching)[-_RULES_PER_ELEMENT:]])


@lru_cache(maxsize=64)
def _index(css: str) -> tuple[dict[str, list[_Rule]], set[str]]:
    """Return the rules by the last name in their selector, and every name that they ask of an ancestor."""
    rules: dict[str, list[_Rule]] = {}
    asked: set[str] = set()
    selectors = ((one, declarations) for group, declarations in _screen_rules(css) for one in group.split(","))
    for position, (selector, declarations) in enumerate(islice(selectors, MAX_RULES)):
        if parsed := _SELECTOR.fullmatch(selector.strip()):
            own_names = _NAME.findall(parsed[2])
            ancestor_names = _NAME.findall(parsed[1]) if parsed[1] else []
            specificity = 10_000 * selector.count("#") + 100 * selector.count(".") + len(own_names + ancestor_names)
            rule = _Rule(specificity, position, declarations, own_names, ancestor_names)
            rules.setdefault(own_names[-1], []).append(rule)
            asked.update(ancestor_names)
    return rules, asked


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
            rules.append((prelude.rpartition(";")[2], declarations[:1000]))
    return rules
