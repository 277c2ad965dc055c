"""Make HTML safe to give to Lexbor.

Its time is quadratic in nesting, in a tag's attributes, and in the formatting tags left open, which it copies into
every later paragraph: 15 kB of those take most of a second.
"""

import re

# A page this short cannot hold enough nesting or attributes to matter.
_DIRECT_BYTES = 50_000
MAX_NESTING = 400
MAX_ATTRIBUTES = 40
MAX_TAGS_READ = 300_000
MAX_TAGS_KEPT = 80_000
# Bytes times tags: below this, even copying every byte for every tag is quick.
_MAX_COPYING = 2_000_000

_FORMATTING_TAGS = ("a", "b", "i", "u", "s", "font", "strong", "em", "big", "small", "code", "nobr", "strike", "tt")
RENAMED_TAGS = frozenset("x-" + tag for tag in _FORMATTING_TAGS)
# Spelling out each first letter is several times quicker than ignoring case.
_FORMATTING_NAME = "|".join(f"[{tag[0]}{tag[0].upper()}](?i:{tag[1:]})" for tag in _FORMATTING_TAGS)
_BEFORE_FORMATTING = re.compile(rf"(</?)(?=(?:{_FORMATTING_NAME})[\s/>])")
_RENAMED = {"<": "<x-", "</": "</x-"}
_SPACE = r" \t\n\r\f"
_ATTRIBUTE = (
    rf"""[{_SPACE}/]*+[^{_SPACE}/>][^{_SPACE}/>=]*+"""
    rf"""(?:[{_SPACE}]*+=[{_SPACE}]*+(?:"[^"]*+"?|'[^']*+'?|[^{_SPACE}>]*+))?+"""
)
_TOKEN = re.compile(
    r"<(?:!--(?:-?>|(?:[^-]++|-(?!-!?>))*+(?:--!?>)?)"
    r"|(?P<raw>(?i:style|script|title))(?=[\s/>])[^>]*+>?(?P<inside>(?:[^<]++|<(?!/(?i:(?P=raw))))*+)[^>]*+>?"
    rf"|(?P<tag>(?P<name>/?[a-zA-Z][^{_SPACE}/>]*+)(?:{_ATTRIBUTE}){{0,{MAX_ATTRIBUTES}}}+)(?:{_ATTRIBUTE})*+[^>]*+>?"
    r"|[!?/][^>]*+>?)",
)
_VOID = frozenset({"br", "hr", "img", "meta", "link", "input", "area", "col", "wbr", "base", "source"})
_END_EACH_OTHER = frozenset({"p", "li", "td", "th", "tr", "dd", "dt", "option"})
_ONCE = ("html", "body")


class Bounds:
    """The allowance for all the HTML in one message."""

    def __init__(self) -> None:
        self._is_first = True
        self._read = 0
        self._kept = 0

    def tame(self, html: str) -> str:
        """Return HTML that looks the same. Formatting tags may be renamed to `x-a`, `x-font` and so on."""
        is_first, self._is_first = self._is_first, False
        size = len(html) if html.isascii() else len(html.encode(errors="replace"))
        if not is_first or size > _DIRECT_BYTES:
            html = self._thin(html)
        elif size * html.count("<") <= _MAX_COPYING:
            return html
        pieces = _BEFORE_FORMATTING.split(html)
        pieces[1::2] = map(_RENAMED.__getitem__, pieces[1::2])
        return "".join(pieces)

    def _thin(self, html: str) -> str:
        """Drop comments, scripts, empty elements, surplus attributes and deep nesting."""
        # Every other "<" is escaped, so that Lexbor finds no tag but those that were checked here.
        pieces: list[str] = []
        opened: list[tuple[str, int]] = []  # Each element's name, and the number of pieces up to its start tag.
        seen: set[str] = set()
        position = 0
        for token in _TOKEN.finditer(html):
            self._read += 1
            if self._read > MAX_TAGS_READ or self._kept > MAX_TAGS_KEPT:
                break
            start, end = token.span()
            if start > position:
                pieces.append(html[position:start].replace("<", "&lt;"))
            position = end
            raw, inside, tag, name = token.groups()
            if tag is None:
                if raw and raw.lower() == "style":
                    self._kept += 1
                    pieces.append(f"<style>{inside.replace('<!--', '').replace('<', ' ')}</style>")
                continue
            name = name.lower()
            if name[0] == "/":
                if opened and opened[-1][0] == name[1:] and opened.pop()[1] == len(pieces):
                    # An empty block still parts the words around it.
                    pieces[-1:] = [" "] if name in ("/p", "/div", "/td", "/li") else []
                    self._kept -= 1
                    continue
                tag = name
            elif name in _ONCE:  # A repeat would add its attributes to the first.
                if name in seen:
                    continue
                seen.add(name)
            elif name == "br":
                pieces.append(" ")
                continue
            elif name not in _VOID:
                if name in _END_EACH_OTHER and opened and opened[-1][0] == name:
                    opened.pop()
                if len(opened) >= MAX_NESTING:
                    continue
                opened.append((name, len(pieces) + 1))
            self._kept += 1
            pieces.append(f"<{tag.replace('<', '&lt;')}>")
        else:
            pieces.append(html[position:].replace("<", "&lt;"))
        return "".join(pieces)
