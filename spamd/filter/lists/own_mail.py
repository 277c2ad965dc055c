"""Mail from the site's own applications, which send from its own networks without logging in."""

import ipaddress
import re
from contextlib import suppress

from spamd.filter.access.callers import Networks
from spamd.filter.users.recipients import Recipient
from spamd.mail.domains import registered_domain
from spamd.mail.headers.parsing import Head
from spamd.mail.sender import Origin

_LIKE_AN_ADDRESS = re.compile(rb"\d+(?:\.\d+){3}|[\da-f]*:[\da-f]*:[\da-f:.]*", re.I)
_MOST_RECEIVED_BYTES = 4096  # Mail that started here has few hops.


class OwnMail:
    def __init__(self, networks: list[str], domains: list[str]) -> None:
        self._clients, self._hops = Networks(networks), Networks([*networks, "127.0.0.0/8", "::1"])
        self._domains = set(map(registered_domain, domains))

    def started_here(self, head: Head, client_address: str) -> bool:
        """A gateway or fetchmail is on those networks too, but its Received header names an address outside them."""
        if client_address not in self._clients:
            return False
        received = b"\n".join(value for _, value in head.every(b"received"))
        if len(received) > _MOST_RECEIVED_BYTES:
            return False
        for found in _LIKE_AN_ADDRESS.findall(received.lower().replace(b"ipv6:", b" ")):
            with suppress(ValueError):  # Such as a time of day.
                if str(ipaddress.ip_address(found.decode())) not in self._hops:
                    return False
        return True

    def has_own_sender(self, origin: Origin, recipient: Recipient) -> bool:
        return bool(origin.address) and (origin.domain in self._domains or f"@{origin.domain}" in recipient.scopes)
