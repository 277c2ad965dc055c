"""Who sent a message, and what vouches for that."""

from collections.abc import Collection

import msgspec

from spamd.mail.headers.addresses import Mailboxes, domain_of, parse_mailboxes
from spamd.mail.headers.authentication import UNCHECKED, Authentication, authentication
from spamd.mail.headers.parsing import Head, unfolded

_FROM_HEADERS = 2
_FROM_BYTES = 16 << 10


class Origin(msgspec.Struct, frozen=True):
    addresses: tuple[str, ...] = ()  # Every address that From might be read as.
    address: str = ""  # The author's, if there is one well-formed From with one address. Believe no other.
    checks: Authentication = UNCHECKED
    vouched: str = ""  # The domain of `address`, or a parent of it, if that passed DKIM or DMARC.


def origin_of(raw: bytes, head: Head, authserv_ids: Collection[str]) -> Origin:
    author = _author(head)
    address = author.addresses[0] if author.is_certain else ""
    checks = authentication(head.block(raw), authserv_ids) if authserv_ids else UNCHECKED
    return Origin(author.addresses, address, checks, checks.voucher(domain_of(address)))


def _author(head: Head) -> Mailboxes:
    value = head.first.get(b"from", b"")
    if len(value) <= _FROM_BYTES and head.names.count(b"from") == 1:
        return _mailboxes(value)
    values = [value for name, value in zip(head.names, head.values, strict=True) if name == b"from"]
    # Padding comes before the address or after it, so both ends are read.
    values[_FROM_HEADERS:-_FROM_HEADERS] = []
    ends = dict.fromkeys(end for value in values for end in (value[:_FROM_BYTES], value[-_FROM_BYTES:]))
    return Mailboxes(tuple(address for end in ends for address in _mailboxes(end).addresses))


def _mailboxes(value: bytes) -> Mailboxes:
    return parse_mailboxes(unfolded(b"from", value).decode(errors="replace"))
