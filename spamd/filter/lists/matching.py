"""Match a message's sender against the allow and deny lists."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain

from msgspec import Struct

from spamd.filter.access.callers import Networks
from spamd.filter.lists.entries import SENDER_LISTS, SenderList, plain_entry
from spamd.filter.users.names import tagged_address
from spamd.filter.users.recipients import Recipient
from spamd.learning.listing_index import ListingIndex
from spamd.mail.headers.addresses import ascii_domain, domain_of, parse_mailboxes, with_parents
from spamd.mail.sender import Origin
from spamd.settings.schema import Lists, Policy
from spamd.store.lesson import SITE
from spamd.verdict import Envelope
from spamd.wording import readable_domains

_LONGEST_SENDER = 1000


class _Match(Struct, gc=False):
    list_name: SenderList
    entry: str
    scope: str
    applies: bool  # False for an allow entry when the sender may well be forged.


def owners_of(scope: str) -> Collection[str]:
    """The names under which its entries may be stored. A domain typed without its @ was kept as a login would be."""
    if not (scope.startswith("@") and "." in scope):
        return (scope,)
    domain = ascii_domain(scope.lstrip("@."))
    return dict.fromkeys(mark + form for form in (domain, readable_domains(domain)) for mark in ("@", ""))


class SenderLists:
    def __init__(self, policy: Policy, sections: Mapping[str, Sequence[Lists]], stored: ListingIndex) -> None:
        self._networks, self._stored = Networks(policy.allow_networks), stored
        self._settings = {
            name: {
                scope: entries
                for scope, each in {**sections, SITE: [policy]}.items()
                if (entries := {plain_entry(entry) for lists in each for entry in getattr(lists, name)})
            }
            for name in SENDER_LISTS
        }
        self._scopes = {scope for scopes in self._settings.values() for scope in scopes}

    def in_settings(self, list_name: SenderList) -> Mapping[str, set[str]]:
        """The entries of each scope."""
        return self._settings[list_name]

    def rule(
        self, origin: Origin, envelope: Envelope, recipient: Recipient, is_sure_spam: bool, known: dict[str, str]
    ) -> str:
        """Return ALLOWED, DENIED or "". `known` keeps each scope's answer for the message's next recipient."""
        if self._scopes or self._stored.is_used("deny") or self._stored.is_used("allow"):
            for scope in recipient.scopes:
                if scope not in known:
                    matches = self._matches(origin, envelope, scope, is_sure_spam)
                    match = next((each for each in matches if each.applies), None)
                    known[scope] = "" if not match else "ALLOWED" if match.list_name == "allow" else "DENIED"
                if known[scope]:
                    return known[scope]
        return ""

    def reasons(self, origin: Origin, envelope: Envelope, recipient: Recipient, is_sure_spam: bool) -> list[str]:
        """Name the entry that applies, and before it any allow entry that was passed over."""
        sentences: list[str] = []
        matches = (self._matches(origin, envelope, scope, is_sure_spam) for scope in recipient.scopes)
        for match in chain.from_iterable(matches):
            found = f"The sender matches {match.entry} on the {match.list_name} list for {match.scope or 'everyone'}"
            if match.applies:
                return [*sentences, f"{found}."]
            sentences = sentences or [f"{found}, but {self._doubt(origin, envelope, is_sure_spam)}."]
        return sentences

    def _doubt(self, origin: Origin, envelope: Envelope, is_sure_spam: bool) -> str:
        """Why an allow entry must not believe the From address. Empty if it may."""
        if not origin.address:
            return "its From header is malformed, or names several senders"
        if origin.vouched or envelope.client_address in self._networks:
            return ""
        if origin.checks.has_failed:
            return "it failed a DKIM, SPF or DMARC check"
        return "nothing vouched for the sender, and the model is sure that it is spam" if is_sure_spam else ""

    def _matches(self, origin: Origin, envelope: Envelope, scope: str, is_sure_spam: bool) -> Iterator[_Match]:
        """From comes before the envelope. For each, the most specific entry is first, and allow wins a tie."""
        owners = list(filter(self._stored.may_hold, owners_of(scope)))
        if not (owners or scope in self._scopes):
            return
        is_believed = not self._doubt(origin, envelope, is_sure_spam)
        bounces_to = parse_mailboxes(envelope.sender[-_LONGEST_SENDER:]).addresses[-1:]
        authors = list(map(tagged_address, origin.addresses))
        for sender in dict.fromkeys([*authors, *map(tagged_address, bounces_to)]):
            found = [
                _Match(name, entry, scope, name == "deny" or is_believed)
                for name in (SENDER_LISTS if sender in authors else SENDER_LISTS[1:])
                for entry in self._entries(name, scope, owners, sender)
            ]
            yield from sorted(found, key=lambda match: (match.entry != sender, -_literal_length(match.entry)))

    def _entries(self, name: SenderList, scope: str, owners: list[str], sender: str) -> Iterator[str]:
        covering = (sender, *with_parents(domain_of(sender)))
        if written := self._settings[name].get(scope):
            yield from written.intersection(covering)
        for owner in owners if self._stored.is_used(name) else ():
            yield from (entry for entry in covering if self._stored.holds(name, owner, entry))
            yield from self._stored.matching(name, owner, sender)


def _literal_length(entry: str) -> int:
    return len(entry.replace("*", "").replace("?", "").lstrip("@."))
