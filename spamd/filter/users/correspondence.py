"""Whom each user has written to, as keyed hashes, and the rules that spare those people's mail."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spamd.bayes.weighting import SPAM
from spamd.filter.users.names import UserNames
from spamd.learning.shared_memory import Memory, owner_code
from spamd.mail.domains import registered_domain
from spamd.mail.headers import conversation
from spamd.mail.headers.addresses import ascii_domain, domain_of
from spamd.mail.headers.parsing import Head, message_head
from spamd.mail.sender import Origin
from spamd.settings.schema import SPAM_SCORE
from spamd.store.listing import Listing, ListName
from spamd.tokens.sketch import SKETCH

_REPLY_DAYS = 90
_MOST_RECIPIENTS = 100
# In place of a domain, these mark every id that was sent, and those that a mailing list has sent out.
_ANYWHERE, _PUBLIC = "(anywhere)", "(public)"
_SURE_POINTS = 3 * SPAM_SCORE


class Claim(NamedTuple):
    """The rule applies for a user whose list holds the value, unless the message has too many points."""

    rule: str
    list_name: ListName
    value: str
    answered_id: bytes = b""
    too_many_points: float = math.inf


class Correspondence:
    """An id is kept with each domain that it was sent to.

    An answer from elsewhere may be a helpdesk's or a forwarded mailbox's. But it may also quote an id that was
    published or stolen, so it cannot carry spam past a sure model.
    """

    def __init__(self, memory: Memory, names: UserNames, days: int) -> None:
        self._memory, self._names = memory, names
        self._days: dict[ListName, int] = {"correspondents": days, "sent": min(days, _REPLY_DAYS)}

    @property
    def is_used(self) -> bool:
        return self._memory.listings.is_used("correspondents") and self._days["correspondents"] > 0

    def claims(self, head: Head, origin: Origin) -> list[Claim]:
        if not origin.address or origin.checks.dmarc == "fail" or conversation.came_through_a_list(head):
            return []
        claims: list[Claim] = []
        if b"in-reply-to" in head.first or b"references" in head.first:
            for answered in conversation.answered_ids(head):
                claims.append(Claim("REPLY", "sent", self._hash(answered, origin.domain), answered))
                claims.append(Claim("REPLY", "sent", self._hash(answered, _ANYWHERE), answered, _SURE_POINTS))
        if origin.vouched:
            claims.append(Claim("CORRESPONDENT", "correspondents", self._address_hash(origin.address)))
        return claims

    def rule(self, claims: Sequence[Claim], user: str, points: float, sketch: Callable[[], bytes]) -> str:
        holds = self._memory.listings.holds
        for rule, name, value, answered_id, too_many_points in claims:
            is_borne_out = points < too_many_points and holds(name, user, value)
            if is_borne_out and not holds("sent", user, self._hash(answered_id, _PUBLIC)):
                return "" if self._has_reported_sender(user, sketch()) else rule
        return ""

    def _has_reported_sender(self, user: str, sketch: bytes) -> bool:
        """Whether the user's latest report on this sender's mail was spam. Answering a spammer makes no friend."""
        index = self._memory.index
        if (rows := index.of_owner(owner_code(user))) is None:
            return False
        theirs = index.rows[rows[index.sketches["sender"][rows] == np.frombuffer(sketch, SKETCH)["sender"][0]]]
        return bool(len(theirs) and theirs["label"][theirs["id"].argmax()] == SPAM)

    def of_sent(self, raw: bytes, user: str, recipients: Sequence[str] | None) -> Iterator[Listing]:
        """With no envelope's recipients, it is from a Sent folder, and its headers say when and to whom it went."""
        head, now = message_head(raw), time.time()
        if conversation.is_automatic(head):
            return
        if recipients is None:
            now = min(now, conversation.written_at(head) or now)
            recipients = conversation.addresses_in(raw, b"to", b"cc", b"bcc")
        addresses = [address.strip("<>").lower() for address in recipients if "@" in address]
        others = [address for address in addresses if self._names.user(address) != user][:_MOST_RECIPIENTS]
        yield from self._listings("correspondents", user, set(map(self._address_hash, others)), now)
        if others and (sent := conversation.own_id(head)) and not any(map(conversation.looks_like_a_list, addresses)):
            domains = {_ANYWHERE, *(registered_domain(domain_of(address)) for address in others)}
            yield from self._listings("sent", user, {self._hash(sent, domain) for domain in domains}, now)

    def of_list_mail(self, head: Head, users: Sequence[str]) -> list[Listing]:
        """A user's own message that comes back from a mailing list shows that its id is now public."""
        sent, public = (self._hash(conversation.own_id(head), mark) for mark in (_ANYWHERE, _PUBLIC))
        authors = [user for user in users if self._memory.listings.holds("sent", user, sent)]
        return [listing for user in authors for listing in self._listings("sent", user, {public}, time.time())]

    def _listings(self, name: ListName, user: str, values: set[str], written: float) -> list[Listing]:
        expires = int(written) + 86400 * self._days[name]
        return [Listing(0, name, user, value, expires) for value in values] if expires > time.time() else []

    def _address_hash(self, address: str) -> str:
        local, _, domain = address.rpartition("@")
        return self._hash(local.strip('"').partition("+")[0].encode(errors="replace"), f"@{ascii_domain(domain)}")

    def _hash(self, name: bytes, domain: str) -> str:
        """The user is no part of it, so that they can be renamed."""
        text = name + b" " + domain.encode(errors="replace")
        return hashlib.blake2s(text, digest_size=8, key=self._memory.key[:]).hexdigest()
