"""The rules of a page's <style> elements that bear on what is seen, and the elements that they apply to."""

import re
from operator import itemgetter

from spamd.mail.html.media import ON_A_DESKTOP, SOMETIMES, holds
from spamd.mail.html.selectors import Finder, Selector, selectors_in
from spamd.mail.html.styles import MAX_STYLE_CHARACTERS, without_comments
from spamd.mail.memo import Memo
from spamd.mail.stopwatch import STYLE_RULES, Stopwatch

MAX_CSS_CHARACTERS = 2 << 20
_MAX_NESTING = 8
_LONGEST_SELECTOR_LIST = 20_000
_REMEMBERED_CHARACTERS = 20_000

_MATTERS = re.compile(
    r"color|background|font(?!-[fw])|display|visibility|opacity|overflow|position|indent|:\s*+-|clip|scale|--|max-h|\\"
    r"|direction|unicode-bidi"
)
_REVEALS = re.compile(r"display\s*+:\s*+(?!none)[a-z]|visibility\s*+:\s*+visible")

Rule = tuple[int, Selector, str]  # With its specificity first, and its declarations last.


def rules_of(css: str, stopwatch: Stopwatch) -> list[Rule]:
    """Return them weakest first."""
    return _remembered[css] if len(css) <= _REMEMBERED_CHARACTERS else _rules(css[:MAX_CSS_CHARACTERS], stopwatch)


def matched(rules: list[Rule], finder: Finder, stopwatch: Stopwatch) -> dict[int, list[str]]:
    """Return the declarations for each element that has any, by its `mem_id`."""
    declared: dict[int, list[str]] = {}
    if stopwatch.is_past(STYLE_RULES):
        return declared
    for _, selector, declarations in rules:
        if selector.classes and not selector.classes <= finder.classes():
            continue
        found = None
        for combinator, compound in selector.steps:
            if stopwatch.is_past(STYLE_RULES):
                return declared
            if not (found := finder.step(found, combinator, compound)):
                break
        for element in found or ():
            declared.setdefault(element, []).append(declarations)
    return declared


def _rules(css: str, stopwatch: Stopwatch) -> list[Rule]:
    rules: list[Rule] = []
    conditions = [ON_A_DESKTOP]  # And one for each open at-rule: how surely it, and all around it, hold.
    for block in without_comments(css).replace("<!--", "").replace("-->", "").split("}"):
        if stopwatch.is_past(STYLE_RULES):
            break
        if "{" not in block:
            del conditions[max(1, len(conditions) - 1) :]
            continue
        *at_rules, listed, declarations = block.split("{", _MAX_NESTING)
        for prelude in at_rules:
            conditions.append(min(conditions[-1], holds(prelude.rpartition(";")[2].strip().lower())))
        declarations = declarations[-MAX_STYLE_CHARACTERS:]
        # What only some readers see is read, so a rule that holds for only some can show text but not hide it.
        wanted = _MATTERS if conditions[-1] == ON_A_DESKTOP else _REVEALS if conditions[-1] == SOMETIMES else None
        if wanted and wanted.search(declarations.lower()):
            if wanted is _REVEALS:
                declarations = _only_revealing(declarations)
            listed = listed.rpartition(";")[2][:_LONGEST_SELECTOR_LIST]
            rules += [(selector.specificity, selector, declarations) for selector in selectors_in(listed)]
    rules.sort(key=itemgetter(0))
    return rules


def _only_revealing(declarations: str) -> str:
    priority = "!important" if "!" in declarations else ""
    return f"display:block{priority};visibility:visible{priority};overflow:visible{priority}"


# Newsletters repeat their templates.
_remembered = Memo(lambda css: _rules(css, Stopwatch()), entries=64, longest=_REMEMBERED_CHARACTERS)
