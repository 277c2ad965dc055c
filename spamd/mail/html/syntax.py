"""CSS's comments, strings, escapes and brackets, within which a semicolon or a brace ends nothing."""

import re
from string import hexdigits

# Parts one rule's declarations from the next's, since what one leaves open ends with it. No page can hold a NUL.
RULE_END = ";\0;"

_COMMENT = r"/\*.*?(?:\*/|\Z)"
_ESCAPE = r"\\(?:[0-9a-fA-F]{1,6}+[ \t\n\r\f]?|.?)"
_STRING = "|".join(rf"{quote}(?>[^{quote}\\\n\r\f]++|{_ESCAPE})*+{quote}?" for quote in "\"'")
_URL = rf"""[uU](?<![\w#@-].)[rR][lL]\((?!\s*+["'])(?>[^)\\]++|{_ESCAPE})*+\)?"""
_TOKEN = re.compile(rf"{_COMMENT}|{_ESCAPE}|{_STRING}|{_URL}|[;()\[\]{{}}]", re.S)
_SHEET_TOKEN = re.compile(rf"{_COMMENT}|\\.|{_STRING}", re.S)
_COMMENTS = re.compile(_COMMENT, re.S)
_NOTHING_ENCLOSED = re.compile(r"""(?>[^"'(\[{\\/]++|"[\w ,.-]*+"|'[\w ,.-]*+'|\([\w ,.%]*+\))*+""")
_WITHIN_A_WORD = re.compile(r"[\w-]{2}")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_EMPTIED = {"/": " ", '"': '""', "'": '""', "u": "url()", "U": "url()"}  # By a token's first character.
_MOST_SHEET_TOKENS = 5000


def plain_declarations(style: str) -> str:
    """Return them with no comment or escape, and with no semicolon but those that end a declaration."""
    return style if _NOTHING_ENCLOSED.fullmatch(style) else ";".join(map(_plain_rule, style.split(RULE_END)))


def _plain_rule(declarations: str) -> str:
    awaited: list[str] = []

    def plain(found: re.Match[str]) -> str:
        token = found[0]
        if token == ";":
            return " " if awaited else token
        if token in _CLOSERS:
            awaited.append(_CLOSERS[token])
            return token
        if token in ")]}":
            return awaited.pop() if awaited and awaited[-1] == token else "?"
        return _unescaped(token[1:]) if token[0] == "\\" else _EMPTIED[token[0]]

    return _TOKEN.sub(plain, declarations) + "".join(reversed(awaited))


def _unescaped(code: str) -> str:
    """What is escaped is part of a name, so it must not pass for a digit, a space or a mark."""
    letter = chr(min(int(code, 16), 127)) if code and code[0] in hexdigits else code
    return letter if letter.isalpha() or letter == "-" else "?"


def plain_sheet(css: str) -> str:
    """Return it with no comment, and with no brace or semicolon inside a string."""
    css = _SHEET_TOKEN.sub(_plain_in_sheet, css.replace("\0", "\ufffd"), _MOST_SHEET_TOKENS)
    return (_COMMENTS.sub("", css) if "/*" in css else css).replace("<!--", "").replace("-->", "")


def _plain_in_sheet(found: re.Match[str]) -> str:
    token, css, (start, end) = found[0], found.string, found.span()
    if token[0] == "/":
        return " " if _WITHIN_A_WORD.match(css[start - 1 : start] + css[end : end + 1]) else ""
    return token.replace("{", r"\7b ").replace("}", r"\7d ").replace(";", r"\3b ").replace("/*", r"/\2a ")
