"""Phrases that the daemon, the doctor and the commands all use."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

_TERM = re.compile(r'["“”„]([^"“”„]*)["“”„]|([^\s"“”„]+)')
_PUNYCODE = re.compile(r"xn--([a-z0-9-]{1,59})")


def printable(text: str) -> str:
    """Spell out the characters that could drive a terminal, break a line or reverse its direction."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def readable_domains(text: str) -> str:
    """The text with each xn-- part of a domain in its own letters."""
    return _PUNYCODE.sub(_decoded_label, text)


def _decoded_label(label: re.Match[str]) -> str:
    with suppress(UnicodeError):
        if (letters := label[1].encode().decode("punycode")).isprintable():
            return letters
    return label[0]


def search_terms(text: str) -> set[str]:
    """Its words, and its phrases in double quotes."""
    return {" ".join((phrase or word).split()) for phrase, word in _TERM.findall(text)} - {""}


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('x') else 's'}"


def moment(unix_time: float, *, seconds: bool = False) -> str:
    return time.strftime("%F %T" if seconds else "%F %R", time.localtime(unix_time))


def listed(items: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def lessons_needed(needs: Mapping[str, int]) -> str:
    """Such as "3 more ham and 20 more spam"; empty once the model is ready."""
    return " and ".join(f"{count} more {label}" for label, count in needs.items() if count)
