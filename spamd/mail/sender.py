"""Who sent a message, and what vouches for that."""

from collections.abc import Collection, Sequence
from typing import TypeVar

import msgspec

from spamd.mail.domains import linked_domain, named_domains, registered_domain
from spamd.mail.headers.addresses import Mailboxes, ascii_address, domain_of, parse_mailboxes, split_name
from spamd.mail.headers.authentication import UNCHECKED, Authentication, authentication
from spamd.mail.headers.parsing import Head, unfolded
from spamd.telemetry.faults import attempt

_FROM_BYTES = 16 << 10
_FROM_ADDRESSES = 3
_MOST_LINKS = 20
_Item = TypeVar("_Item")
_Links = tuple[tuple[str, ...], tuple[str, str] | None]
_NO_LINKS: _Links = (), None


class Origin(msgspec.Struct, frozen=True):
    """Domains of links are the registered ones, such as example.co.uk."""

    addresses: tuple[str, ...] = ()  # Every address that From might be read as.
    address: str = ""  # The author's, if there is one well-formed From with one address. Believe no other.
    checks: Authentication = UNCHECKED
    vouched: str = ""  # A domain that passed DKIM, SPF or DMARC, and is aligned with that of `address`.
    domain: str = ""  # The registered domain of the address that a mail client would show.
    claimed_address: str = ""  # Another address, which the display name holds.
    link_domains: tuple[str, ...] = ()  # Where the first links lead, each once.
    disguised_link: tuple[str, str] | None = None  # The domain that a link's text names, and the one it leads to.


def origin_of(
    head: Head,
    authserv_ids: Collection[str],
    sender: str,
    anchors: Sequence[tuple[str, str]],
    links: bytes,
) -> Origin:
    """`anchors` are the target and text of each link in HTML. Without any, the lines of `links` are the targets."""
    author = _author(head)
    shown = ascii_address(author.addresses[-1]) if author.addresses else ""
    address = shown if author.is_certain else ""
    checks = attempt(authentication, head, authserv_ids, otherwise=UNCHECKED)
    return Origin(
        author.addresses,
        address,
        checks,
        checks.voucher(domain_of(address)),
        registered_domain(domain_of(shown)),
        _claimed_address(sender, shown),
        *attempt(_links, anchors[:_MOST_LINKS], links, otherwise=_NO_LINKS),
    )


def _claimed_address(sender: str, actual: str) -> str:
    name = split_name(sender)[0]
    if "@" not in name:
        return ""
    claims = map(ascii_address, parse_mailboxes(name.replace('"', " ").replace("(", " ")).addresses)
    # "Sale @ 20.00" and "Ann@Work" are no addresses.
    return next(
        (claim for claim in claims if claim != actual and claim in name.lower() and named_domains(domain_of(claim))), ""
    )


def _links(anchors: Sequence[tuple[str, str]], links: bytes) -> _Links:
    targets = [target for target, _ in anchors] or links.decode().splitlines()
    return tuple(dict.fromkeys(filter(None, map(linked_domain, targets)))), _disguised_link(anchors)


def _disguised_link(anchors: Sequence[tuple[str, str]]) -> tuple[str, str] | None:
    for target, text in anchors:
        if "." in text and (named := named_domains(text)):
            actual = linked_domain(target)
            if actual and actual not in named:
                return named[0], actual
    return None


def _author(head: Head) -> Mailboxes:
    value = head.first.get(b"from", b"")
    if len(value) <= _FROM_BYTES and head.count(b"from") == 1:
        found = _mailboxes(value)
        return found if found.is_certain else Mailboxes(_ends(found.addresses, _FROM_ADDRESSES))
    values = _ends([value for _, value in head.every(b"from")], 1)[::-1]
    pieces = dict.fromkeys(piece for value in values for piece in (value[:_FROM_BYTES], value[-_FROM_BYTES:]))
    return Mailboxes(tuple(each for piece in pieces for each in _ends(_mailboxes(piece).addresses, _FROM_ADDRESSES)))


def _ends(items: Sequence[_Item], count: int) -> tuple[_Item, ...]:
    """Mail clients show the first or the last, so padding in between hides nothing."""
    return tuple(items) if len(items) <= 2 * count else (*items[:count], *items[-count:])


def _mailboxes(value: bytes) -> Mailboxes:
    return parse_mailboxes(unfolded(b"from", value).decode(errors="replace"))
