"""Make HTML safe to give to Lexbor.

Its time is quadratic in nesting, in a tag's attributes, and in the formatting tags left open, which it copies into
every later paragraph: 15 kB of those take most of a second.
"""

import re

# A page this short cannot hold enough nesting or attributes to matter.
DIRECT_CHARACTERS = 40_000
MAX_NESTING = 400
MAX_ATTRIBUTES = 40
MAX_TAGS_READ = 200_000
MAX_TAGS_KEPT = 40_000
_MAX_COPYING = 1_500_000

_FORMATTING = r"(?=(?:[abisu]|font|strong|em|big|small|code|nobr|strike|tt)[\s/>])"
_FORMATTING_START = re.compile("<" + _FORMATTING, re.I | re.A)
_FORMATTING_END = re.compile("</" + _FORMATTING, re.I | re.A)
_SPACE = r" \t\n\r\f"
_ATTRIBUTE = (
    rf"""[{_SPACE}/]*+[^{_SPACE}/>][^{_SPACE}/>=]*+"""
    rf"""(?:[{_SPACE}]*+=[{_SPACE}]*+(?:"[^"]*+"?|'[^']*+'?|[^{_SPACE}>]*+))?+"""
)
_TOKEN = re.compile(
    r"<(?:!--(?:-?>|.*?(?:--!?>|\Z))"
    r"|(?P<raw>(?i:style|script|title))(?=[\s/>])[^>]*+>?(?P<inside>.*?)(?:</(?i:(?P=raw))[^>]*+>?|\Z)"
    rf"|(?P<tag>(?P<name>/?[a-zA-Z][^{_SPACE}/>]*+)(?:{_ATTRIBUTE}){{0,{MAX_ATTRIBUTES}}}+)(?:{_ATTRIBUTE})*+[^>]*+>?"
    r"|[!?/][^>]*+>?)",
    re.S,
)
_VOID = frozenset({"br", "hr", "img", "meta", "link", "input", "area", "col", "wbr", "base", "source"})
_END_EACH_OTHER = frozenset({"p", "li", "td", "th", "tr", "dd", "dt", "option"})
_ONCE = ("html", "body")


def without_copying(html: str) -> str:
    """Rename formatting tags to `x-a`, `x-font` and so on, if copying them could be costly."""
    return html if len(html) * html.count("<") <= _MAX_COPYING else _rename_formatting(html)


class Thinner:
    """Rewrites a message's pages without comments, scripts, empty elements and deep nesting."""

    def __init__(self) -> None:
        self._read = 0
        self._kept = 0

    def thin(self, html: str) -> str:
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
                    pieces[-1] = " " if name in ("/p", "/div", "/td", "/li") else ""
                    if not pieces[-1]:
                        pieces.pop()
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
        return _rename_formatting("".join(pieces))


def _rename_formatting(html: str) -> str:
    return _FORMATTING_END.sub("</x-", _FORMATTING_START.sub("<x-", html))
