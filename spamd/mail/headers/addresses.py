"""The addresses in a header such as From, read in linear time however it is written."""

import re
import stringprep
import unicodedata

import msgspec

from spamd.mail.decoding import decode_header
from spamd.mail.memo import Memo

MOST_ADDRESSES = 100
_LONGEST_CONVERTED = 100  # Punycode takes quadratic time, and no real domain that needs it is longer.
# As browsers do (UTS 46), read an ideographic full stop as a dot, and drop invisible characters other than joiners.
_IDNA_MAPPING = {0x3002: ".", **dict.fromkeys(stringprep.b1_set - {0x200C, 0x200D}, "")}
_MOST_LABELS = 10

_ATOM = r'[^\x00-\x20\x7f()<>\[\]:;@\\,"]'
_DOMAIN = r"[\w-]++(?>\.[\w-]++)*+"
_WELL_FORMED = re.compile(
    rf'(?:(?>{_ATOM}++|"_*+"|[ \t]++)*+(<))?[ \t]*+({_ATOM}++|"_*+")@({_DOMAIN})\.?[ \t]*+(?(1)>[ \t]*+)'
)
# Old syntax allows white space and comments around the @ and the dots.
_ANYWHERE = re.compile(rf'(?:(?<!{_ATOM})({_ATOM}++|"_*+")\s*+)?@\s*+([\w-]++(?>\.[\w-]++|\s++\.\s*+[\w-]++)*+)')

_SPECIAL = re.compile(r'\\.|[()"]', re.S)


class Mailboxes(msgspec.Struct, frozen=True):
    """Addresses are in lower case. An international domain keeps the form in which it was written."""

    addresses: tuple[str, ...] = ()  # All that a mail client might show as the address. Enough to refuse mail by.
    is_certain: bool = False  # The header is well formed and has one address, so every program reads the same one.


def _parse(value: str) -> Mailboxes:
    mask = masked(value)
    if plain := _WELL_FORMED.fullmatch(mask):
        return Mailboxes((_address(value, plain, 2),), True)
    found = _anywhere(value, mask)
    if not found:  # Clients then take one from a comment, a quote or an encoded word.
        decoded = decode_header(value.encode(errors="replace"))
        found = _anywhere(decoded, decoded)
    return Mailboxes(found)


parse_mailboxes = Memo(_parse, entries=1024, longest=200).__getitem__


def split_name(value: str) -> tuple[str, str]:
    """Return the display name and the rest, as they are spelt. Stored sketches hold a hash of the rest."""
    name, _, rest = value.rpartition("<")
    return name, rest.rstrip("> ")


def last_address(value: str) -> str:
    """The one that a mail client would show, however the header spells it."""
    return "".join(map(ascii_address, parse_mailboxes(value).addresses[-1:]))


def domain_of(address: str) -> str:
    return address.rpartition("@")[2]


def ascii_domain(domain: str) -> str:
    """The domain as DNS spells it. Python's idna codec would confuse straße.example with strasse.example."""
    domain = domain.lower().rstrip(".")
    if domain.isascii() or len(domain) > _LONGEST_CONVERTED:
        return domain
    labels = unicodedata.normalize("NFKC", domain).lower().translate(_IDNA_MAPPING).split(".")
    return ".".join(each if each.isascii() else f"xn--{each.encode('punycode').decode()}" for each in labels)


def ascii_address(address: str) -> str:
    local, at, domain = address.rpartition("@")
    return local + at + ascii_domain(domain)


def with_parents(domain: str) -> list[str]:
    """The domain and those above it, nearest first."""
    labels = domain.rsplit(".", _MOST_LABELS)
    return [".".join(labels[start:]) for start in range(len(labels))]


def _anywhere(value: str, mask: str) -> tuple[str, ...]:
    found = list(_ANYWHERE.finditer(mask))
    del found[MOST_ADDRESSES // 2 : -MOST_ADDRESSES // 2]  # Mail clients show the first or the last.
    return tuple(_address(value, each, 1) for each in found)


def _address(value: str, found: re.Match[str], local_group: int) -> str:
    local = value[found.start(local_group) : found.end(local_group)].strip("\"'").lower()
    return f"{local}@{''.join(found[local_group + 1].lower().split())}"


def masked(value: str) -> str:
    """Return text of the same length, with spaces for each comment and underscores between each pair of quotes.

    A comment or quote that is never closed stays as it is, and so does all that follows it.
    """
    pieces: list[str] = []
    kept = opened = depth = 0
    is_quoted = False
    for special in _SPECIAL.finditer(value):
        mark, at = special[0], special.start()
        if is_quoted:
            if mark == '"':
                pieces += value[kept : opened + 1], "_" * (at - opened - 1)
                kept, is_quoted = at, False
        elif depth:
            depth += (mark == "(") - (mark == ")")
            if not depth:
                pieces += value[kept:opened], " " * (at + 1 - opened)
                kept = at + 1
        elif mark == '"':
            opened, is_quoted = at, True
        elif mark == "(":
            opened, depth = at, 1
    return "".join(pieces) + value[kept:]
