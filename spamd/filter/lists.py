"""Allow and deny lists, for the site and for single recipients."""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.utils import getaddresses
from typing import Literal

from spamd.filter.users import UserNames
from spamd.filter.verdict import Envelope
from spamd.mail.headers.fields import header_values
from spamd.settings.schema import Lists, Policy
from spamd.store.lesson import SITE

_LONGEST_HEADER = 4000
_QUOTED_OR_COMMENT = re.compile(r'"(?>[^"\\]|\\.)*+"|\((?>[^()\\]|\\.|\([^()]*+\))*+\)')
_PASSES = (
    re.compile(r"\s*dmarc\s*=\s*pass\b.*?\sheader\.from=(?:[^\s@]*@)?(\S+)", re.S),
    re.compile(r"\s*dkim\s*=\s*pass\b.*?\sheader\.(?:d=|i=[^\s@]*@)(\S+)", re.S),
)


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
    return {name.strip().lower().removeprefix("*").lstrip("@.") for name in names}


def _covering(address: str) -> Iterator[str]:
    """The entries that would match an address, most specific first."""
    yield address
    labels = address.rpartition("@")[2].split(".")[-10:]
    for start in range(len(labels)):
        yield ".".join(labels[start:])


class SenderLists:
    def __init__(self, policy: Policy, names: UserNames) -> None:
        self._servers = {name.lower() for name in policy.authserv_ids}
        self._networks = Networks(policy.allow_networks)
        self._lists: dict[str, tuple[set[str], set[str]]] = {}
        scopes: list[tuple[str, Lists]] = [(names.teacher(name), lists) for name, lists in policy.recipients.items()]
        for user, lists in [(SITE, policy), *scopes]:
            if lists.allow or lists.deny:
                allow, deny = self._lists.setdefault(user, (set(), set()))
                allow |= _entries(lists.allow)
                deny |= _entries(lists.deny)

    def rules(
        self, raw: bytes, envelope: Envelope, users: Iterable[str | None]
    ) -> dict[str | None, Literal["ALLOWED", "DENIED"]]:
        """A recipient's lists come before the site's. In each, the most specific entry wins; allow wins a tie."""
        if not self._lists:
            return {}
        values = [value[:_LONGEST_HEADER].decode(errors="replace") for value in header_values(raw, b"from")[:10]]
        authors = [address.lower().rstrip(".") for _, address in getaddresses(values) if address]
        believed = authors[0] if len(values) == len(authors) == 1 and self._is_proven(authors[0], raw, envelope) else ""
        senders = [*authors, envelope.sender.strip("<>").lower()]

        def rule(user: str) -> Literal["ALLOWED", "DENIED"] | None:
            allow, deny = self._lists.get(user, ((), ()))
            for sender in filter(None, senders):
                for entry in _covering(sender):
                    if sender == believed and entry in allow:
                        return "ALLOWED"
                    if entry in deny:
                        return "DENIED"
            return None

        site = rule(SITE)
        return {user: found for user in users if (found := (user and rule(user)) or site)}

    def _is_proven(self, author: str, raw: bytes, envelope: Envelope) -> bool:
        if envelope.client_address in self._networks:
            return True
        for value in header_values(raw, b"authentication-results"):
            text = _QUOTED_OR_COMMENT.sub(" ", value[:_LONGEST_HEADER].decode(errors="replace").lower())
            server, *results = text.split(";")
            if server.split()[:1] and server.split()[0] in self._servers:
                # Only our topmost header counts: one below it may be the sender's forgery.
                signers = {found[1] for result in results for pattern in _PASSES if (found := pattern.match(result))}
                return any("." in signer and signer in _covering(author) and "@" not in signer for signer in signers)
        return False
