"""Say what is wrong with a setting, without giving away a password, wherever in the file it was put."""

import re


class BadSetting(Exception):
    """`advice` names the cause and the remedy. The loader adds the file."""

    def __init__(self, key: str, advice: str) -> None:
        super().__init__(f"{hide_passwords(key)}: {advice}" if key else advice)


def quoted(value: object) -> str:
    return repr(hide_passwords(str(value))[:200])


def hide_passwords(text: str) -> str:
    """An unescaped password has no clear end, so this hides too much rather than too little."""
    in_authority = re.search(r"//[^:]*:(.*)@", text, re.S)
    # A parameter's name may be percent-encoded.
    in_query = re.search(r"(?:password|[?&][^=&]*%[^=&]*)\s*=(.*)", text, re.I | re.S)
    if in_query and in_authority and in_query.start(1) <= in_authority.end(1):
        return text[: min(in_query.start(1), in_authority.start(1))] + "***"
    for found in filter(None, (in_query, in_authority)):
        text = f"{text[: found.start(1)]}***{text[found.end(1) :]}"
    return text
