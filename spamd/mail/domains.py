"""Whose domain a host or a link belongs to, by the Public Suffix List that comes with the library."""

import re
from urllib.parse import unquote

from publicsuffixlist import PublicSuffixList

from spamd.mail.headers.addresses import ascii_domain
from spamd.mail.memo import Memo

_SUFFIXES = PublicSuffixList()  # Read now, so that no scan waits for the disk.
# These are top-level domains too, but README.md is a file unless it has a scheme or www. before it.
_FILE_ENDINGS = ("md", "zip", "mov", "py", "sh", "rs", "so", "ps", "pm", "tf", "mk", "cab", "java", "map", "pub")
_LONGEST_HOST = 253
_LONGEST_TARGET = 2000
# As a browser reads it: any slashes will do, and the host follows the last @.
_WEB_LINK = re.compile(
    r"[\0- ]*+(?:https?:[/\\]*+|[/\\]{2}|(?=www\.))(?>[^/\\?#@]*+@)*+(\[[^\]]*+\]|[^/\\?#: ]++)", re.I
)
_NAMED_HOST = re.compile(r"(?<![\w.@/-])(https?://|www\.)?([\w-]++(?>\.[\w-]++)++)(?!@)", re.I)


def _registered(host: str) -> str:
    host = ascii_domain(unquote(host))[-_LONGEST_HOST:]
    is_number = host.startswith("[") or host.rpartition(".")[2].isdigit()
    return host if is_number else _SUFFIXES.privatesuffix(host) or host


# From a host to the domain that someone registered, such as example.co.uk.
registered_domain = Memo(_registered, entries=4096, longest=100).__getitem__


def linked_domain(target: str) -> str:
    """Return the registered domain that a web link leads to, or "" for any other link."""
    target = target[:_LONGEST_TARGET]
    if not target.isprintable():
        target = target.replace("\t", "").replace("\n", "").replace("\r", "")
    link = _WEB_LINK.match(target)
    return registered_domain(link[1]) if link else ""


def named_domains(text: str) -> list[str]:
    """Return the registered domains that a reader would see in text. A word such as report.pdf is none."""
    return [
        registered_domain(host) for lead, host in _NAMED_HOST.findall(text) if lead or _has_known_ending(host.lower())
    ]


def _has_known_ending(host: str) -> bool:
    suffix = _SUFFIXES.publicsuffix(host, accept_unknown=False)
    return host.endswith(".example") or (suffix is not None and suffix not in _FILE_ENDINGS)
