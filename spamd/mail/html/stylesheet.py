"""The rules of a page's <style> elements that bear on what is seen, and which of them apply to an element.

Most rules name nothing in the page, or only a tag or a class. So they are filed under the last name in their selector,
and the rest of a selector is looked at only when an element of that name is met.
"""

import re
from operator import itemgetter

from selectolax.lexbor import LexborNode

from spamd.mail.html.media import ON_A_DESKTOP, SOMETIMES, holds
from spamd.mail.html.selectors import Finder, selector_of, selectors_in
from spamd.mail.html.slices import Slice
from spamd.mail.html.styles import MAX_STYLE_CHARACTERS, is_plain_to_see
from spamd.mail.html.syntax import RULE_END, plain_sheet
from spamd.mail.memo import Memo
from spamd.mail.stopwatch import STYLE_RULES, Stopwatch

MAX_CSS_CHARACTERS = 2 << 20
_MAX_NESTING = 8
_LONGEST_SELECTOR_LIST = 20_000
_REMEMBERED_CHARACTERS = 20_000
_RULES_PER_ELEMENT = 100
_BLOCKS_PER_CHECK = 16
_LONGEST_INTRICATE = 200
_REVEALING_CHARACTERS = 200

_MATTERS = re.compile(
    r"color|background|font(?!-[fw])|display|visibility|opacity|overflow|position|indent|:\s*+-|clip|scale|--|max-h|\\"
    r"|direction|unicode-bidi"
)
_REVEALS = re.compile(r"display\s*+:\s*+(?!none)[a-z]|visibility\s*+:\s*+visible")
_FADING = re.compile(r"(font-size|opacity)\s*+:[^;]{1,200}+")
_LAST_NAME = re.compile(r"(?:(?<![^\s>+~])|[.#])[\w-]++(?=(?>::?[\w-]++|\[[^\[\]]*+\])*+\Z)")
_CONDITION = re.compile(r":(?:is|not|where|has)\((?>[^()]++|\([^()]*+\))*+\)", re.I)
_ALWAYS = ":not(#_)"
_ANY = "*"

_Rule = tuple[int, str, str]  # Its position, selector and declarations.
_Candidate = tuple[int, int, str, set[int] | None]  # Specificity, position, declarations, and the elements if not all.
_STRENGTH = itemgetter(0, 1)
Stylesheet = dict[str, list[_Rule]]  # By a name in lower case, spelt as in a selector: `td`, `.class`, `#id` or `*`.


def stylesheet(css: str, stopwatch: Stopwatch) -> Stylesheet:
    return _remembered[css] if len(css) <= _REMEMBERED_CHARACTERS else _parse(css[:MAX_CSS_CHARACTERS], stopwatch)


class Cascade:
    """A style sheet, applied to one slice. Ask about each element with a class or id, from the top down."""

    def __init__(self, sheet: Stylesheet, piece: Slice, stopwatch: Stopwatch) -> None:
        self.tags = sheet.keys()  # With `*` among them if a rule may apply to any.
        self._sheet, self._stopwatch = sheet, stopwatch
        self._finder = Finder(piece.tree, stopwatch, is_renamed=piece.is_renamed)
        # The classes and ids of the elements so far, and those for want of which a rule was passed over.
        self._met: set[str] = set()
        self._awaited: set[str] = set()
        # By tag, class and id: the rules that may apply, or their declarations if all of them do.
        self._candidates: dict[tuple[str | None, ...], list[_Candidate] | str] = {}

    def style(self, node: LexborNode, tag: str, attributes: dict[str, str | None]) -> str:
        """Return the declarations that rules give the element, weakest first."""
        names = tag, attributes.get("class"), attributes.get("id")
        if (candidates := self._candidates.get(names)) is None:
            candidates = self._candidates[names] = self._candidates_for(*names)
        return candidates if isinstance(candidates, str) else _applying(candidates, node.mem_id)

    def _candidates_for(self, tag: str, classes: str | None, identifier: str | None) -> list[_Candidate] | str:
        names = " .".join([_ANY, *classes.split()]).split() if classes else [_ANY]
        names += (tag, "#" + identifier) if identifier else (tag,)
        filed_under = set(map(str.lower, names))
        self._met |= filed_under
        if self._awaited and not self._awaited.isdisjoint(filed_under):
            self._awaited.clear()
            self._candidates.clear()
        candidates: list[_Candidate] = []
        is_conditional = False
        for name in filed_under & self.tags:
            for position, text, declarations in self._sheet[name]:
                if self._stopwatch.is_past(STYLE_RULES):
                    return ""
                if (selector := selector_of(text)) is None:
                    continue
                if selector.names and selector.names.issubset(names):
                    candidates.append((selector.specificity, position, declarations, None))
                elif selector.inside and selector.inside not in self._met:
                    self._awaited.add(selector.inside)
                elif among := self._finder.find(text, selector):
                    candidates.append((selector.specificity, position, declarations, among))
                    is_conditional = True
        if not candidates:
            return ""
        candidates.sort(key=_STRENGTH)
        return candidates[-10 * _RULES_PER_ELEMENT :] if is_conditional else _applying(candidates, 0)


def _applying(candidates: list[_Candidate], element: int) -> str:
    applying = [declarations for _, _, declarations, among in candidates if among is None or element in among]
    return "".join(applying[-_RULES_PER_ELEMENT:])[-MAX_STYLE_CHARACTERS:]


def _parse(css: str, stopwatch: Stopwatch) -> Stylesheet:
    sheet: Stylesheet = {}
    conditions = [ON_A_DESKTOP]  # And one for each open at-rule: how surely it, and all around it, hold.
    for position, block in enumerate(plain_sheet(css).split("}"), 1):
        if not position % _BLOCKS_PER_CHECK and stopwatch.is_past(STYLE_RULES):
            break
        if "{" not in block:
            del conditions[max(1, len(conditions) - 1) :]
            continue
        *at_rules, listed, declarations = block.split("{", _MAX_NESTING)
        for prelude in at_rules:
            conditions.append(min(conditions[-1], holds(prelude.rpartition(";")[2].strip().lower())))
        declarations = declarations[-MAX_STYLE_CHARACTERS:]
        if conditions[-1] != ON_A_DESKTOP:
            declarations = _only_revealing(declarations.lower()) if conditions[-1] == SOMETIMES else ""
        if declarations and _MATTERS.search(declarations.lower()):
            declarations += RULE_END
            for text in selectors_in(listed.rpartition(";")[2][:_LONGEST_SELECTOR_LIST]):
                rule = _understood(position, text.strip(), declarations)
                sheet.setdefault(_filed_under[rule[1]], []).append(rule)
    return sheet


def _understood(position: int, text: str, declarations: str) -> _Rule:
    """A condition too intricate to match, as in `p:not(div a)`, may hold."""
    if "(" in text and len(text) <= _LONGEST_INTRICATE and selector_of(text) is None:
        return position, _CONDITION.sub(_ALWAYS, text), _only_revealing(declarations[-_REVEALING_CHARACTERS:].lower())
    return position, text, declarations


def _only_revealing(declarations: str) -> str:
    """What only some readers see is read, so a rule that holds for only some can show text but not hide it."""
    last = {found[1]: found[0] for found in _FADING.finditer(declarations)}
    kept = [one for one in last.values() if is_plain_to_see(one)]
    if ("display" in declarations or "visible" in declarations) and _REVEALS.search(declarations):
        priority = "!important" if "!" in declarations else ""
        kept.append(f"display:block{priority};visibility:visible{priority};overflow:visible{priority}")
    return ";".join([*kept, ""])


def _last_name(selector: str) -> str:
    name = None if "\\" in selector or len(selector) > 200 else _LAST_NAME.search(selector)
    return name[0].lower() if name else _ANY


_filed_under = Memo(_last_name, entries=4096, longest=100)
# Newsletters repeat their templates.
_remembered = Memo(lambda css: _parse(css, Stopwatch()), entries=64, longest=_REMEMBERED_CHARACTERS)
