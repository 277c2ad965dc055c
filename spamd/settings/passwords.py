"""Keep database passwords out of what is printed, wherever in the file they were put."""

import re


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
