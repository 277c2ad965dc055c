"""Make HTML safe to give to Lexbor.

Its time is quadratic in nesting, in a tag's attributes, and in the formatting tags left open, which it copies into
every later paragraph: 15 kB of those take most of a second. It also copies a text each time that it adds to it.
"""

import re

# A page this short cannot hold enough nesting or attributes to matter.
_DIRECT_BYTES = 50_000
# Nor can a longer one with few tags, none of them crowded. Each <html> or <body> adds its attributes to the first.
_DIRECT_TAGS = 5000
_DIRECT_PAGE_TAGS = 50
_DIRECT_BYTES_TIMES_TAGS = 400_000_000
_UNBROKEN_CHARACTERS = 1000
MAX_NESTING = 400
MAX_ATTRIBUTES = 40
MAX_TAGS_READ = 300_000
MAX_TAGS_KEPT = 80_000
# Bytes times tags: below this, even copying every byte for every tag is quick.
_MAX_COPYING = 6_000_000

_FORMATTING_TAGS = ("a", "b", "i", "u", "s", "font", "strong", "em", "big", "small", "code", "nobr", "strike", "tt")
RENAMED_TAGS = frozenset("x-" + tag for tag in _FORMATTING_TAGS)
# Those names, and a few that no element has. Testing two letters first is twice as quick as trying each name.
_BEFORE_FORMATTING = re.compile(
    rb"(</?)(?=[abiusABIUS][\s/>]|[fsebcntFSEBCNT][otmiOTMI](?i:nt|rong|g|all|de|br|rike|)[\s/>])"
)
_RENAMED = {b"<": b"<x-", b"</": b"</x-"}
_SPACE = r" \t\n\r\f"
_ATTRIBUTE = (
    rf"""[{_SPACE}/]*+[^{_SPACE}/>][^{_SPACE}/>=]*+"""
    rf"""(?>[{_SPACE}]*+=[{_SPACE}]*+(?:"[^"]*+"?|'[^']*+'?|[^{_SPACE}>]*+))?+"""
)
_TOKEN = re.compile(
    r"<(?:!--(?:-?>|(?>[^-]++|-(?!-!?>))*+(?:--!?>)?)"
    r"|(?P<raw>(?i:style|script|title))(?=[\s/>])[^>]*+>?(?P<inside>(?>[^<]++|<(?!/(?i:(?P=raw))))*+)[^>]*+>?"
    rf"|(?P<tag>(?P<name>/?[a-zA-Z][^{_SPACE}/>]*+)(?>{_ATTRIBUTE}){{0,{MAX_ATTRIBUTES}}}+)(?>{_ATTRIBUTE})*+[^>]*+>?"
    r"|[!?/][^>]*+>?)",
)
# Any "<" may start a tag, so this tries them all. It finds a tag that is malformed or has too many attributes.
_CROWDED_TAG = re.compile(
    (
        rf"""</?+[a-zA-Z](?![^<>"']{{0,{2 * MAX_ATTRIBUTES}}}+>|[^{_SPACE}/<>]*+(?>[{_SPACE}/]*+[^{_SPACE}/<>=]++"""
        rf"""(?>[{_SPACE}]*+=[{_SPACE}]*+(?:"[^"]*+"|'[^']*+'|(?!["'])[^{_SPACE}<>]*+)|(?![{_SPACE}]*+=)))"""
        rf"""{{0,{MAX_ATTRIBUTES}}}+[{_SPACE}/]*+>)"""
    ).encode()
)
_PAGE_TAG = re.compile(rb"<[hHbB](?i:tml|ody)")
_VOID = frozenset({"br", "hr", "img", "meta", "link", "input", "area", "col", "wbr", "base", "source"})
_END_EACH_OTHER = frozenset({"p", "li", "td", "th", "tr", "dd", "dt", "option"})
_ONCE = ("html", "body")


def _is_ordinary(html: bytes, tags: int) -> bool:
    if tags > _DIRECT_TAGS or tags * len(html) > _DIRECT_BYTES_TIMES_TAGS:
        return False
    return len(_PAGE_TAG.findall(html)) <= _DIRECT_PAGE_TAGS and not _CROWDED_TAG.search(html)


class ParserLimits:
    """The allowance for all the HTML in one message."""

    def __init__(self) -> None:
        self._is_first = True
        self._read = 0
        self._kept = 0

    def tame(self, html: bytes) -> bytes:
        """Return HTML that looks the same. Formatting tags may be renamed to `x-a`, `x-font` and so on."""
        is_first, self._is_first = self._is_first, False
        tags = html.count(b"<")
        if not is_first or (len(html) > _DIRECT_BYTES and not _is_ordinary(html, tags)):
            html = self._thin(html.decode(errors="replace")).encode()
        elif len(html) * tags <= _MAX_COPYING:
            return html
        pieces = _BEFORE_FORMATTING.split(html)
        pieces[1::2] = map(_RENAMED.__getitem__, pieces[1::2])
        return b"".join(pieces)

    def _thin(self, html: str) -> str:
        """Drop comments, scripts, empty elements, surplus attributes and deep nesting."""
        # Every other "<" is escaped, so that Lexbor finds no tag but those that were checked here.
        pieces: list[str] = []
        opened: list[tuple[str, int]] = []  # Each element's name, and the number of pieces up to its start tag.
        seen: set[str] = set()
        position = unbroken = 0
        for token in _TOKEN.finditer(html):
            self._read += 1
            if self._read > MAX_TAGS_READ or self._kept > MAX_TAGS_KEPT:
                break
            start, end = token.span()
            if start > position:
                pieces.append(html[position:start].replace("<", "&lt;"))
                unbroken += start - position
                if unbroken > _UNBROKEN_CHARACTERS:  # This shows nothing, and starts a new text.
                    pieces.append("<wbr/>")
                    unbroken = 0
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
