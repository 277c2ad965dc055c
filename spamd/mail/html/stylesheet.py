"""The rules of a page's <style> elements, for selectors made of tags, classes and ids."""

import re

from spamd.mail.html.styles import without_comments
from spamd.mail.memo import Memo

MAX_RULES = 20_000
MAX_RULE_CHECKS = 50_000
_MAX_NESTING = 8
_RULES_PER_ELEMENT = 10
_MAX_ANCESTOR_NAMES = 50

_UNCONDITIONAL = re.compile(
    r"@media\s*+(?:only\s++)?(?:screen|all)?\s*+(?:and\s*+)?(?:\(\s*min-width\s*:\s*\d{1,3}\w*\s*\))?"
)
_MATTERS = re.compile(
    r"color|background|font(?!-[fw])|display|visibility|opacity|overflow|position|indent|:\s*-|clip|scale"
)
_COMPOUND = r"(?>\*|[.#]?[\w-]++){1,8}+"
_SELECTOR = re.compile(rf"((?>{_COMPOUND}[\s>]++){{0,8}}+)({_COMPOUND})")
_NAME = re.compile(r"[.#]?[\w-]+|\*")


# Specificity, position, declarations, and the names that the element and its ancestors must have.
_Rule = tuple[int, int, str, list[str], list[str]]
_Element = tuple[str, str | None, str | None, frozenset[str]]


class Stylesheet(dict[_Element, tuple[str, frozenset[str]]]):
    """Maps (tag, class, id, ancestors) to the element's declarations, weakest first, and its children's `ancestors`.

    Names are spelt as in a selector: `td`, `.class`, `#id`. `ancestors` keeps only those that some rule asks about,
    and `names` are all those that bring a rule or change `ancestors`.
    """

    def __init__(self, css: str) -> None:
        self._rules, self._ancestor_names, self.names = _indexes[css]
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
        if not self.names.isdisjoint(names):
            if self._checks < MAX_RULE_CHECKS:
                declarations = self._declarations(names, ancestors)
            if len(ancestors) < _MAX_ANCESTOR_NAMES and (asked := names & self._ancestor_names):
                ancestors |= asked
        self[element] = found = declarations, ancestors
        return found

    def _declarations(self, names: set[str], ancestors: frozenset[str]) -> str:
        matching = []
        for name in names:
            for rule in self._rules.get(name, ()):
                self._checks += 1
                if names.issuperset(rule[3]) and ancestors.issuperset(rule[4]):
                    matching.append(rule)
        matching.sort()
        return ";".join([rule[2] for rule in matching[-_RULES_PER_ELEMENT:]])


def _index(css: str) -> tuple[dict[str, list[_Rule]], set[str], set[str]]:
    """Return the rules by the last name in their selector, the names that they ask of an ancestor, and both."""
    rules: dict[str, list[_Rule]] = {}
    asked: set[str] = set()
    position = 0
    for group, declarations in _screen_rules(css):
        for selector in group.split(",", MAX_RULES):
            position += 1
            if position <= MAX_RULES and (parsed := _selectors[selector.strip()]):
                specificity, own_names, ancestor_names = parsed
                rule = specificity, position, declarations, own_names, ancestor_names
                rules.setdefault(own_names[-1], []).append(rule)
                asked.update(ancestor_names)
    return rules, asked, asked.union(rules)


def _selector(selector: str) -> tuple[int, list[str], list[str]] | None:
    parsed = _SELECTOR.fullmatch(selector)
    if parsed is None:
        return None
    own_names, ancestor_names = _NAME.findall(parsed[2]), _NAME.findall(parsed[1])
    specificity = 10_000 * selector.count("#") + 100 * selector.count(".") + len(own_names + ancestor_names)
    return specificity, own_names, ancestor_names


def _screen_rules(css: str) -> list[tuple[str, str]]:
    """Return the selectors and declarations that apply on any desktop screen and can affect visibility."""
    css = without_comments(css.lower()).replace("<!--", "").replace("-->", "")
    rules = []
    conditions: list[bool] = []  # One for each open at-rule: whether it, and all around it, always hold.
    for block in css.split("}", MAX_RULES)[:MAX_RULES]:
        if "{" not in block:
            del conditions[-1:]
            continue
        *at_rules, selectors, declarations = block.split("{", _MAX_NESTING)
        for prelude in at_rules:
            applies = not conditions or conditions[-1]
            conditions.append(applies and _UNCONDITIONAL.fullmatch(prelude.rpartition(";")[2].strip()) is not None)
        if (not conditions or conditions[-1]) and _MATTERS.search(declarations := declarations[:1000]):
            rules.append((selectors.rpartition(";")[2], declarations))
    return rules


# Newsletters repeat their templates.
_indexes = Memo(_index, entries=64, longest=20_000)
_selectors = Memo(_selector, entries=1024, longest=100)
