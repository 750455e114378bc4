"""Ranges of IP addresses, written in CIDR notation."""

from bisect import bisect_right
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from itertools import accumulate

_IPV4_MAPPED = int(IPv6Address("::ffff:0:0"))


class Networks:
    """Tells whether text is an address in any of some networks, however many they are.

    Examples:
        >>> office = Networks(["192.0.2.0/24", "2001:db8::/32"])
        >>> [text in office for text in ("192.0.2.7", "::ffff:192.0.2.7", "192.0.3.7", "n/a")]
        [True, True, False, False]
    """

    def __init__(self, networks: Iterable[str]) -> None:
        try:
            parsed = [ip_network(network.strip(), strict=False) for network in networks]
        except ValueError:
            raise ValueError("a network is written like 192.0.2.0/24 or 2001:db8::/32") from None
        ranges = sorted((_number(n.network_address), _number(n.broadcast_address)) for n in parsed)
        self._firsts = [first for first, _ in ranges]
        self._furthest = list(accumulate((last for _, last in ranges), max, initial=-1))

    def __contains__(self, text: str) -> bool:
        try:
            number = _number(ip_address(text))
        except ValueError:
            return False
        return number <= self._furthest[bisect_right(self._firsts, number)]


def _number(address: IPv4Address | IPv6Address) -> int:
    """An address as an IPv6 number. An IPv4 one is mapped, as a server on IPv6 reports it."""
    return int(address) + _IPV4_MAPPED * (address.version == 4)
