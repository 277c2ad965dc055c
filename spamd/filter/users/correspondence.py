"""Whom each user has written to, as keyed hashes, and the rule that spares those people's mail.

Mail from an address that the user has written to is spared if it proves that it comes from there: by DKIM or DMARC
(CORRESPONDENT), or by quoting the Message-ID of a private message that the user sent to that outside domain (REPLY).
"""

import hashlib
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spamd.bayes.classifier import SPAM
from spamd.filter.users.names import UserNames
from spamd.learning.shared_memory import Memory, owner_code
from spamd.mail.domains import registered_domain
from spamd.mail.headers import conversation
from spamd.mail.headers.addresses import ascii_domain, domain_of
from spamd.mail.headers.parsing import Head, message_head
from spamd.mail.sender import Origin
from spamd.store.listing import Listing, ListName

_REPLY_DAYS = 90
_MOST_RECIPIENTS = 100
_POSTER_HEADERS = (b"from", b"reply-to", b"cc", b"x-original-from")  # A list may move its poster out of From.
# An id is hashed with each domain that it was sent to, and with these marks: it was sent; a list has published it.
_SENT, _PUBLIC = "(anywhere)", "(public)"


class Claim(NamedTuple):
    """What a message offers as proof of its sender, hashed once for all of its recipients."""

    origin: Origin
    address: str
    quoted_ids: list[tuple[str, str]]  # Each with the sender's domain, and with the mark of a public id.


class Correspondence:
    def __init__(self, memory: Memory, names: UserNames, days: int) -> None:
        self._memory, self._names = memory, names
        self._days: dict[ListName, int] = {"correspondents": days, "sent": min(days, _REPLY_DAYS)}
        self._site_domains = set(map(registered_domain, names.domains))

    @property
    def is_used(self) -> bool:
        return self._memory.listings.is_used("correspondents") and self._days["correspondents"] > 0

    def claim(self, head: Head, origin: Origin) -> Claim | None:
        if not origin.address or origin.checks.dmarc == "fail" or conversation.came_through_a_list(head):
            return None
        ids = [(self._hash(each, origin.domain), self._hash(each, _PUBLIC)) for each in conversation.answered_ids(head)]
        return Claim(origin, self._address_hash(origin.address), ids) if ids or origin.vouched else None

    def rule(self, claim: Claim, user: str) -> str:
        """Return REPLY, CORRESPONDENT or ""."""
        holds, origin = self._memory.listings.holds, claim.origin
        if not holds("correspondents", user, claim.address) or self._has_reported(user, origin.address):
            return ""
        # Every outsider on a thread knows its ids and the colleagues who were copied, so those prove nothing.
        if not self._is_own_domain(origin.domain, user) and any(
            holds("sent", user, sent) and not holds("sent", user, public) for sent, public in claim.quoted_ids
        ):
            return "REPLY"
        return "CORRESPONDENT" if origin.vouched else ""

    def of_sent(self, raw: bytes, user: str, recipients: Sequence[str] | None) -> Iterator[Listing]:
        """With no envelope's recipients, it is from a Sent folder, and its headers say who wrote, when and to whom."""
        head, now = message_head(raw), time.time()
        if conversation.is_automatic(head):
            return
        authors = conversation.addresses_in(head, b"from")
        if recipients is None:
            if not any(self._may_send_as(user, author) for author in authors):
                return
            now = min(now, conversation.written_at(head) or now)
            recipients = conversation.addresses_in(head, b"to", b"cc", b"bcc")
        addresses = [address.strip("<>").lower() for address in recipients if "@" in address]
        others = [address for address in addresses if self._names.user(address) != user][:_MOST_RECIPIENTS]
        # Mail to help+123@ is often answered by help@.
        spellings = {*others, *map(_without_tag, others)}
        yield from self._listings("correspondents", user, set(map(self._address_hash, spellings)), now)
        if others and (sent := conversation.own_id(head)) and not any(map(conversation.LIST_ADDRESS.search, addresses)):
            outside = set(map(_registered_domain_of, others)) - set(map(_registered_domain_of, authors))
            yield from self._listings("sent", user, {self._hash(sent, domain) for domain in (_SENT, *outside)}, now)

    def of_list_mail(self, head: Head, users: Sequence[str]) -> list[Listing]:
        """Mark the id of a user's own post as public, even if the sweep has yet to find the post in Sent."""
        sent, public = (self._hash(conversation.own_id(head), mark) for mark in (_SENT, _PUBLIC))
        named = set(map(self._names.user, conversation.addresses_in(head, *_POSTER_HEADERS)))
        authors = [user for user in users if user in named or self._memory.listings.holds("sent", user, sent)]
        return [listing for user in authors for listing in self._listings("sent", user, {public}, time.time())]

    def _is_own_domain(self, domain: str, user: str) -> bool:
        return domain in self._site_domains or ("@" in user and domain == _registered_domain_of(user))

    def _may_send_as(self, user: str, address: str) -> bool:
        """People send as shared addresses of their own domain too. Where no domain is known, the login must do."""
        if self._names.user(address) == user or self._is_own_domain(_registered_domain_of(address), user):
            return True
        return not self._site_domains and address.partition("@")[0] == user

    def _has_reported(self, user: str, address: str) -> bool:
        """Whether the user's latest report on this sender's mail was spam. Answering a spammer makes no friend."""
        index = self._memory.index
        if (rows := index.of_owner(owner_code(user))) is None:
            return False
        author = zlib.crc32(address.encode())  # Lessons from 0.1.0 name theirs only in the sketch.
        theirs = index.rows[rows[(index.rows["author"][rows] == author) | (index.sketches["sender"][rows] == author)]]
        return bool(len(theirs) and theirs["label"][theirs["id"].argmax()] == SPAM)

    def _listings(self, name: ListName, user: str, values: set[str], written: float) -> list[Listing]:
        expires = int(written) + 86400 * self._days[name]
        return [Listing(0, name, user, value, expires) for value in values] if expires > time.time() else []

    def _address_hash(self, address: str) -> str:
        local, _, domain = address.rpartition("@")
        return self._hash(local.strip('"').encode(errors="replace"), f"@{ascii_domain(domain)}")

    def _hash(self, name: bytes, domain: str) -> str:
        """The user is no part of it, so that they can be renamed."""
        text = name + b" " + domain.encode(errors="replace")
        return hashlib.blake2s(text, digest_size=8, key=self._memory.key[:]).hexdigest()


def _without_tag(address: str) -> str:
    local, _, domain = address.rpartition("@")
    return f"{local.partition('+')[0]}@{domain}"


def _registered_domain_of(address: str) -> str:
    return registered_domain(domain_of(address))
