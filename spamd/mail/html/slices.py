"""Parse a page in slices, each so small that nothing in it can keep Lexbor busy for long.

Lexbor's time is quadratic in nesting, in attributes, in distinct names and more. Only a slice's size bounds that. The
patterns here just choose good places to cut, so a page that misleads them is read less exactly but no more slowly.
"""

import re
import secrets
from collections.abc import Iterator
from html import escape
from itertools import islice

import numpy as np
from msgspec import Struct
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from spamd.mail.html.styles import IMPLYING_ATTRIBUTES
from spamd.mail.html.tags import RENAMED_PREFIX
from spamd.mail.stopwatch import Stopwatch

SLICE_BYTES = 24_000
SLICE_TAGS = 2500
# Cutting is slow, so a page may end in a longer slice, if that cannot hold more attributes than a short one.
LAST_SLICE_BYTES = 64_000
_SLICE_WORDS = SLICE_BYTES // 3
_WORD_BREAKS = bytes(byte in b" \t\n\r\f/\"'<" for byte in range(256))
# An open formatting tag is copied into every later paragraph, unless it is renamed. This is in bytes times tags.
_MOST_COPYING = 6_000_000
_MOST_REOPENED = 100
_REOPENED_CHARACTERS = {"class": 30, "id": 30, "open": 0}
_MEANINGFUL_ATTRIBUTES = IMPLYING_ATTRIBUTES | {
    "style",
    "href",
    "src",
    "action",
    "color",
    "text",
    *_REOPENED_CHARACTERS,
}
_MOST_ATTRIBUTES = 20
_SHORTENED_VALUE = 500
# Marks the elements that we add. A sender cannot know it.
_OURS = "x" + secrets.token_hex(4)
# The parser puts this inside whatever is open, even in a table.
_PROBE = f"<template {_OURS}></template>".encode()

# The formatting tags, and a few names that no element has. Testing two letters is twice as quick as trying each name.
_BEFORE_FORMATTING = re.compile(
    rb"(</?)(?=[abiusABIUS][\s/>]|[fsebcntFSEBCNT][otmiOTMI](?i:nt|rong|g|all|de|br|rike|)[\s/>])"
)
_RENAMED = {start: start + RENAMED_PREFIX.encode() for start in (b"<", b"</")}

UNSHOWN_TEXT_TAGS = rb"style|script|title|template|iframe|noembed|noframes"
_SPACE = rb" \t\n\r\f"
_VALUE = rb"""(?>"[^"]*+"|'[^']*+'|(?!["'])[^%b>]*+)""" % _SPACE
_NAME = re.compile(rb"</?[a-zA-Z][^%b/>]*+" % _SPACE)
_ATTRIBUTE = re.compile(rb"[%b/]*+([^%b/>][^%b/>=]*+)(?:[%b]*+=[%b]*+(%b))?" % (*[_SPACE] * 5, _VALUE))
_MEANINGLESS_ATTRIBUTES = re.compile(
    rb"(?>[%b/]*+(?!(?i:%b)\b)[^%b/>][^%b/>=]*+(?:[%b]*+=[%b]*+%b)?){0,10000}+"
    % (_SPACE, "|".join(_MEANINGFUL_ATTRIBUTES).encode(), *[_SPACE] * 4, _VALUE)
)
_UNSHOWN = re.compile(rb"<(%b)[%b/>]" % (UNSHOWN_TEXT_TAGS, _SPACE), re.I)
_TEXT_TAGS = UNSHOWN_TEXT_TAGS + b"|textarea|xmp"
# Spelt out for each name, since Python 3.11 fails on a group that is captured within a possessive repeat.
_TEXT_ELEMENT = b"|".join(
    rb"(?i:%b)[%b/>][^<]*+(?><(?!/(?i:%b))[^<]*+)*+<[^>]*+>" % (name, _SPACE, name) for name in _TEXT_TAGS.split(b"|")
)
_WHOLE_TOKENS = re.compile(
    rb"(?>[^<]*+<(?:(?!(?=[sStTiInNxX][tTcCiIeEfFoOmM])(?i:%b)[%b/>])" % (_TEXT_TAGS, _SPACE)
    + rb"/?[a-zA-Z][^>=]*+(?>=[%b]*+%b[^>=]*+)*+>" % (_SPACE, _VALUE)
    + rb"|!--(?:-?>|(?s:.*?)--!?>)|%b|(?!!--|/[a-zA-Z])[!?/][^>]*+>|(?=[^a-zA-Z!?/])))*+[^<]*+" % _TEXT_ELEMENT
)
_COMMENT_END = re.compile(rb"--!?>")
_DOCTYPE = re.compile(rb"\s{0,100}+<!doctype[^<>]{0,200}+>", re.I)
_LONGEST_WORD = 100
_LAST_WORD = re.compile(rb"(?<=[\s>])[^\s>]*+\Z")
# The start of a character or an entity that the end of a slice may have cut in two.
_CUT_SHORT = re.compile(rb"(?:&[#\w]*+|[\xc0-\xff][\x80-\xbf]*+)\Z")


class Slice(Struct, gc=False):
    tree: LexborHTMLParser
    end: int  # Where the next slice starts in the page.
    css: list[str]
    is_renamed: bool
    # The elements that go on from the slice before, each with its place in that slice's `left_open`.
    reopened: list[tuple[LexborNode, int]]
    left_open: list[LexborNode]


def slices(html: bytes, stopwatch: Stopwatch) -> Iterator[Slice]:
    start, reopening, shortened = 0, b"", b""
    while True:
        stopwatch.check()
        if len(html) - start <= LAST_SLICE_BYTES and _is_one_slice(source := html[start:], tags := _count_tags(source)):
            yield _parse(reopening + shortened + source, tags, len(html), is_continued=bool(start))
            return
        source = html[start : start + SLICE_BYTES]
        tags = _count_tags(source)
        length = _whole_length(source)
        piece = _parse(reopening + shortened + source[:length] + _PROBE, tags, start + length, is_continued=bool(start))
        piece.left_open = _take_probe(piece.tree)
        shortened = b""
        if not length:
            shortened = _pass_long_token(html, piece, stopwatch)
        yield piece
        doctype = _DOCTYPE.match(html)
        start, reopening = piece.end, (doctype[0] if doctype else b"") + _start_tags(piece.left_open)


def _count_tags(source: bytes) -> int:
    return len(source) - len(source.replace(b"<", b""))  # Quicker than count().


def _is_one_slice(source: bytes, tags: int) -> bool:
    if tags > SLICE_TAGS or len(source) <= SLICE_BYTES:
        return tags <= SLICE_TAGS
    breaks = np.frombuffer(source.translate(_WORD_BREAKS), np.bool_)
    return int(np.count_nonzero(breaks[:-1] > breaks[1:])) <= _SLICE_WORDS


def opening_slices(html: bytes, unparsed: Iterator[Slice]) -> list[Slice]:
    """Take slices as far as the last tag that bears on what stands before it."""
    taken = [next(unparsed)]
    if taken[0].end < len(html):
        last = max(map(html.lower().rfind, (b"<style", b"<body", b"<html")))
        while taken[-1].end <= last:
            taken.append(next(unparsed))
        _merge_attributes([piece.tree.root for piece in taken])
        _merge_attributes([piece.tree.body for piece in taken])
    return taken


def _merge_attributes(elements: list[LexborNode | None]) -> None:
    """A second <html> or <body> tag adds its attributes to the first."""
    every = [element.attrs for element in elements if element is not None]
    for attributes in every[1:]:
        for name, value in islice(attributes.items(), _MOST_ATTRIBUTES):
            if name not in every[0] and name != _OURS and len(every[0]) < _MOST_ATTRIBUTES:
                every[0][name] = value


def _parse(source: bytes, tags: int, end: int, *, is_continued: bool) -> Slice:
    is_renamed = len(source) * (tags + is_continued * _MOST_REOPENED) > _MOST_COPYING
    if is_renamed:
        pieces = _BEFORE_FORMATTING.split(source)
        pieces[1::2] = map(_RENAMED.__getitem__, pieces[1::2])
        source = b"".join(pieces)
    tree = LexborHTMLParser(source, options=LexborDocumentOptions.WO_EVENTS)
    css = list(map(_css, tree.tags("style")))
    marked = tree.css(f"[{_OURS}]:not(template)") if is_continued else ()
    return Slice(tree, end, css, is_renamed, [(node, int(node.attrs.sget(_OURS))) for node in marked], [])


def _css(style: LexborNode) -> str:
    css, media = style.text(deep=False), style.attrs.get("media")
    if (style.attrs.get("type") or "text/css").lower() != "text/css":
        return ""
    return f"@media {media}{{{css}}}" if media else css


def _whole_length(source: bytes) -> int:
    """Return how much of it makes a slice that ends between tokens."""
    *within, beyond = source.split(b"<", SLICE_TAGS)
    limit = len(source) - len(beyond) - 1 if len(within) == SLICE_TAGS else len(source)
    whole = _WHOLE_TOKENS.match(source, 0, limit)
    length = whole.end() if whole else 0
    if length < len(source):
        return length
    near_end = max(1, length - _LONGEST_WORD)
    cut_short = _LAST_WORD.search(source, near_end) or _CUT_SHORT.search(source, near_end)
    return cut_short.start() if cut_short else length


def _take_probe(tree: LexborHTMLParser) -> list[LexborNode]:
    """Return the elements that were open at the end, outermost first. There are none if the cut was a bad one."""
    probe = tree.css_first(f"template[{_OURS}]")
    if probe is None:
        return []
    opened = []
    node = probe.parent
    while node is not None and node.is_element_node:
        opened.append(node)
        node = node.parent
    probe.decompose()
    opened.reverse()
    if tree.body is not None and len(opened) > 1 and opened[1].tag == "head":
        tree.body.decompose()  # The real one is still to come.
    return opened[:2] + opened[2:][-_MOST_REOPENED:]


def _start_tags(elements: list[LexborNode]) -> bytes:
    """Spell them again with the few attributes that still matter. How they look is carried over apart."""
    tags = []
    for number, element in enumerate(elements):
        name = (element.tag or "").removeprefix(RENAMED_PREFIX)[:20]
        attributes = element.attributes
        kept = [
            (key, (attributes[key] or "")[:most]) for key, most in _REOPENED_CHARACTERS.items() if key in attributes
        ]
        tags.append(f"<{name} {_OURS}={number}" + "".join(f' {key}="{escape(value)}"' for key, value in kept) + ">")
    return "".join(tags).encode()


def _pass_long_token(html: bytes, piece: Slice, stopwatch: Stopwatch) -> bytes:
    """Move the slice's end past a token that no slice can hold, and return what should stand for it."""
    start = piece.end
    unshown = _UNSHOWN.match(html, start)
    if not piece.left_open:  # The parser is not between tokens, so this may be no token at all.
        piece.end += 1
    elif html.startswith(b"<!--", start):
        closing = _COMMENT_END.search(html, start)
        piece.end = closing.end() if closing else len(html)
    elif unshown and not any(element.tag in ("svg", "math") for element in piece.left_open):
        closing = re.compile(b"</" + unshown[1].lower(), re.I).search(html, start)
        piece.end = closing.start() if closing else len(html)
        if unshown[1].lower() == b"style":
            piece.css.append(html[start : piece.end].partition(b">")[2].decode(errors="replace"))
    elif name := _NAME.match(html, start):
        kept: dict[bytes, bytes] = {}
        position = name.end()
        while attribute := _ATTRIBUTE.match(html, position):
            stopwatch.check()
            position = attribute.end()
            key = attribute[1][:20].lower()
            if len(kept) < _MOST_ATTRIBUTES or key.decode(errors="replace") in _MEANINGFUL_ATTRIBUTES:
                kept.setdefault(key, _shortened(attribute[2] or b""))
            elif skipped := _MEANINGLESS_ATTRIBUTES.match(html, position):
                position = skipped.end()
        piece.end = html.find(b">", position) + 1 or len(html)
        return name[0][:20] + b"".join(b' %b="%b"' % pair for pair in kept.items()) + b">"
    else:
        piece.end = html.find(b">", start) + 1 or len(html)
    return b""


def _shortened(value: bytes) -> bytes:
    value = value.strip(b"\"'").strip()
    if len(value) > 2 * _SHORTENED_VALUE:
        value = value[:_SHORTENED_VALUE] + value[-_SHORTENED_VALUE:]
    return value.replace(b'"', b"'")
