"""Find the elements that a CSS selector names.

Lexbor matches each compound, such as `p.note:first-child`. It never sees a combinator, over which it backtracks: it
takes 11 seconds to try `q * * * *` on 200 nested elements.
"""

import re
from itertools import pairwise
from operator import attrgetter

from msgspec import Struct
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from spamd.mail.html.tags import BLOCKS, FORMATTING_TAGS, RENAMED_PREFIX
from spamd.mail.memo import Memo
from spamd.mail.stopwatch import STYLE_RULES, Stopwatch

_LONGEST = 500
# Most pseudo-classes look at all of an element's siblings, and :has() at all of its descendants.
_MOST_PSEUDO_CLASSES = 4
_MOST_ELEMENTS_FOR_HAS = 3000

_NAME = r"(?>[\w-]++|\\[0-9a-fA-F]{1,6}+\s?+|\\.)++"
_PLAIN = rf"(?>[.#]?{_NAME}|\*|\[[^\[\]]*+\]|:nth-[a-z-]++\([\w\s+-]{{1,12}}+\)|:[a-zA-Z-]++(?![(]))"
_ARGUMENTS = rf"\(\s*+{_PLAIN}++(?>\s*+,\s*+{_PLAIN}++)*+\s*+\)"
_COMPOUND = rf"(?>{_PLAIN}|:(?:not|is|where){_ARGUMENTS}|:has\(\s*+>?\s*+(?>[.#]?{_NAME}|\[[\w-]++\])\s*+\))++"
_STEP = re.compile(rf"\s*+([>+~]?)\s*+({_COMPOUND})|(?s:.)")
_SELECTOR_IN_LIST = re.compile(r"(?>[^,(\[]++|\((?>[^()]++|\([^()]*+\))*+\)?|\[[^\]]*+\]?)++")
_WEIGHTLESS = re.compile(r":where\([^)]*+\)|:(?:not|is|has)\b|(?<=\[)[^\]]*+|(?<=child|-type)\([^)]*+\)")
_SIMPLE_NAME = re.compile(r"[.#]?[\w-]++|\*")
_CLASS_OR_ID = re.compile(r"[.#][\w-]++")
_TAG = re.compile(r"\[[^\]]*+\]|(?<![^\s(,>+~])[a-zA-Z][\w-]*+")
# Nobody is pointing at the message. Lexbor would look for attributes of these names.
_POINTED_AT = re.compile(r":(?:hover|active|focus[\w-]*+|visited|target)", re.I)
_IMPOSSIBLE = "[a=b][a=c]"
_PARENT, _PREVIOUS = attrgetter("parent"), attrgetter("prev")


class Selector(Struct, gc=False):
    steps: list[tuple[str, str]]  # Each compound, after the combinator that joins it to the one before.
    specificity: int
    names: frozenset[str] | None  # All that it asks for, if that is only one element's tag, classes and id.
    inside: str  # A class or id that it asks of an ancestor, in lower case, or nothing.


def _selector(text: str) -> Selector | None:
    if len(text) > _LONGEST or ("(" not in text and "[" not in text and _POINTED_AT.search(text)):
        return None
    steps = _STEP.findall(_POINTED_AT.sub(_IMPOSSIBLE, text))
    if not steps or steps[0][0] or not all(step and step.count(":") <= _MOST_PSEUDO_CLASSES for _, step in steps):
        return None
    weighed = _WEIGHTLESS.sub("", text)
    specificity = 10_000 * weighed.count("#") + 100 * sum(map(weighed.count, ".[:"))
    specificity += len(_TAG.findall(weighed)) - weighed.count("[")
    ancestors = (step for (_, step), (combinator, _) in pairwise(steps) if combinator in ("", ">"))
    names = _SIMPLE_NAME.findall(text)
    plain = frozenset(names) if "".join(names) == text else None
    return Selector(steps, specificity, plain, next(filter(_CLASS_OR_ID.fullmatch, ancestors), "").lower())


# None if it is not understood, or can match nothing.
selector_of = Memo(_selector, entries=4096, longest=100).__getitem__


def selectors_in(listed: str) -> list[str]:
    return _SELECTOR_IN_LIST.findall(listed) if "(" in listed or "[" in listed else listed.split(",")


class Finder:
    """Answers selectors for one tree, in elements' `mem_id`s."""

    def __init__(self, tree: LexborHTMLParser, stopwatch: Stopwatch, *, is_renamed: bool) -> None:
        self._tree, self._stopwatch, self._is_renamed = tree, stopwatch, is_renamed
        self._found: dict[str, set[int]] = {}
        self._matches: dict[str, list[LexborNode]] = {}

    def find(self, text: str, selector: Selector) -> set[int]:
        if text not in self._found:
            self._found[text] = self._search(selector)
        return self._found[text]

    def _search(self, selector: Selector) -> set[int]:
        found = None
        for combinator, compound in selector.steps:
            if self._stopwatch.is_past(STYLE_RULES) or not (found := self._step(found, combinator, compound)):
                return set()
        return found or set()

    def _step(self, before: set[int] | None, combinator: str, compound: str) -> set[int]:
        """Return the matches of a compound that stand as the combinator says to one of those `before`."""
        nodes = self._matches.get(compound)
        if nodes is None:
            nodes = self._matches[compound] = self._query(compound)
        if before is None:
            return {node.mem_id for node in nodes}
        move = _PARENT if combinator in ("", ">") else _PREVIOUS
        goes_on = combinator in ("", "~")
        # Whether the search from each node ends in a match, so that no path is followed twice.
        leads = dict.fromkeys(before, True)
        found = set()
        for node in nodes:
            trail = []
            other = move(node)
            while other is not None and other.mem_id not in leads and (goes_on or not other.is_element_node):
                trail.append(other.mem_id)
                other = move(other)
            is_match = other is not None and leads.get(other.mem_id, False)
            if trail:
                leads.update(dict.fromkeys(trail, is_match))
            if is_match:
                found.add(node.mem_id)
        return found

    def _query(self, compound: str) -> list[LexborNode]:
        if ":has" in compound and len(self._tree.css("*")) > _MOST_ELEMENTS_FOR_HAS:
            return []
        try:
            compound = _TAG.sub(_renamed, compound) if self._is_renamed else compound
            return self._tree.tags(compound) if compound in BLOCKS else self._tree.css(compound)
        except SelectolaxError:
            return []


def _renamed(tag: re.Match[str]) -> str:
    return RENAMED_PREFIX + tag[0] if tag[0].lower() in FORMATTING_TAGS else tag[0]
