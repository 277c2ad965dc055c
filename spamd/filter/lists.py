"""Allow and deny lists, for the site and for single recipients."""

import ipaddress
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain

from spamd.filter.recipients import Recipient
from spamd.filter.verdict import Envelope
from spamd.mail.headers.addresses import ascii_domain, domain_of, parse_mailboxes, with_parents
from spamd.mail.sender import Origin
from spamd.settings.schema import Lists, Policy
from spamd.store.lesson import SITE

_LONGEST_SENDER = 1000


class Networks:
    def __init__(self, networks: Iterable[str]) -> None:
        self._networks = [ipaddress.ip_network(network, strict=False) for network in networks]

    def __contains__(self, address: str) -> bool:
        if self._networks:
            with suppress(ValueError):
                parsed = ipaddress.ip_address(address)
                parsed = getattr(parsed, "ipv4_mapped", None) or parsed
                return any(parsed in network for network in self._networks)
        return False


def _entries(names: Iterable[str]) -> set[str]:
    spelt = (name.strip().lower().removeprefix("*").lstrip("@.").rpartition("@") for name in names)
    return {local + at + ascii_domain(domain) for local, at, domain in spelt}


class SenderLists:
    def __init__(self, policy: Policy, sections: Mapping[str, Sequence[Lists]]) -> None:
        self._networks = Networks(policy.allow_networks)
        self._lists: dict[str, tuple[set[str], set[str]]] = {}
        for scope, each in {**sections, SITE: [policy]}.items():
            allow, deny = (_entries(chain(*(getattr(lists, name) for lists in each))) for name in ("allow", "deny"))
            if allow or deny:
                self._lists[scope] = allow, deny

    def rules(self, origin: Origin, envelope: Envelope, recipients: Sequence[Recipient]) -> dict[tuple[str, ...], str]:
        """The most specific scope with a match wins. In each, the most specific entry wins; allow wins a tie."""
        if not self._lists:
            return {}
        is_proven = origin.vouched or envelope.client_address in self._networks
        believed = origin.address if is_proven else ""
        senders = [*origin.addresses, *parse_mailboxes(envelope.sender[-_LONGEST_SENDER:]).addresses]

        @cache
        def rule(scope: str) -> str:
            allow, deny = self._lists[scope]
            for sender in senders:
                for entry in (sender, *with_parents(domain_of(sender))):
                    if sender == believed and entry in allow:
                        return "ALLOWED"
                    if entry in deny:
                        return "DENIED"
            return ""

        return {
            each.scopes: next((found for scope in each.scopes if scope in self._lists and (found := rule(scope))), "")
            for each in recipients
        }
