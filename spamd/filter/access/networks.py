"""Whether an address lies in the networks that a setting lists."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress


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
