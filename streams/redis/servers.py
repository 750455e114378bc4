"""Finds the Redis server that holds a deployment: a single one, or a Sentinel's or Cluster's."""

import asyncio
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.crc import key_slot
from redis.retry import Retry

from trueward.streams.redis import replication
from trueward.streams.redis.durability import DISK, DURABILITIES
from trueward.streams.tls import SKIPPED_CHECKS

TIMEOUT_SECONDS = 10
_ASKING_SECONDS = 2

Address = tuple[str, int]

# No silent retries: after a commit whose fate is unknown, the owner must claim and load again.
_OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "socket_timeout": TIMEOUT_SECONDS,
    "socket_connect_timeout": TIMEOUT_SECONDS,
}


def connect(url: str) -> redis.Redis:
    """A client of exactly this server."""
    return redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), **_OPTIONS)


def read_url(url: str) -> tuple[list[Address], dict[str, Any]]:
    """The hosts, of which there may be several, and the options for connecting to any of them."""
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise ValueError("must be a URL, such as redis://127.0.0.1:6379")
    try:
        parts = urlsplit(url)
        hosts = parts.netloc.rpartition("@")[2]
        options: dict[str, Any] = parse_url(  # type: ignore[no-untyped-call]
            parts._replace(netloc=parts.netloc.removesuffix(hosts) + "-").geturl()
        )
        port = 26379 if "sentinel" in options else 6379
        places = [urlsplit(f"//{host}") for host in hosts.split(",")]
        addresses = [(place.hostname or "localhost", place.port or port) for place in places]
    except ValueError:
        # The parser's own message may quote part of a password.
        raise ValueError("is not a sound URL; percent-encode any / ? # or [ in it") from None
    for name in ("host", "connection_class"):
        options.pop(name, None)
    if options.get("durability", DISK) not in DURABILITIES:
        raise ValueError(f"has an unknown durability; choose from {', '.join(DURABILITIES)}")
    return addresses, options


class Servers:
    """Makes clients that connect only to the primary, wherever it is by then."""

    def __init__(self, url: str, tag: str) -> None:
        """Find the servers. In a Cluster, the primary is the one that holds the hash tag `tag`."""
        self.reconnections = 0
        self._slot = key_slot(tag.encode())
        self._seeds, options = read_url(url)
        self.durability: str = options.pop("durability", DISK)
        self._url = _without(url, "durability")
        self._service: str | None = options.pop("sentinel", None)
        sentinel_login = {n: options.pop(f"sentinel_{n}", None) for n in ("username", "password")}
        is_tls = url.startswith("rediss")
        self._common = _OPTIONS | ({"ssl_exclude_verify_flags": [SKIPPED_CHECKS]} if is_tls else {})
        self._options = self._common | options | {"ssl": is_tls}
        self._asking: Any = self._options | ({**sentinel_login, "db": 0} if self._service else {})
        self._asking |= dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _ASKING_SECONDS)
        self._is_discovered = bool(self._service) or (
            not url.startswith("unix") and self._ask(_is_cluster)
        )
        if len(self._seeds) > 1 and not self._is_discovered:
            raise ValueError(
                "several hosts are for a Cluster, or for Sentinels with ?sentinel=NAME"
            )

    def client(self) -> redis.Redis:
        own: Any = {"retry": Retry(NoBackoff(), 0), "redis_connect_func": replication.log_in}
        if not self._is_discovered:
            return redis.Redis.from_url(self._url, **self._common, **own)
        pool_class: Any = redis.SentinelConnectionPool
        return redis.Redis.from_pool(pool_class(self._service, self, **self._options, **own))

    def async_client(self) -> Any:
        own: Any = {"socket_timeout": None, "redis_connect_func": replication.log_in_async}
        if not self._is_discovered:
            return redis.asyncio.Redis.from_url(self._url, **self._common | own)
        pool_class: Any = redis.asyncio.SentinelConnectionPool
        pool = pool_class(self._service, _InThread(self), **self._options | own)
        return redis.asyncio.Redis.from_pool(pool)

    def slot_ranges(self) -> list[tuple[int, int, bytes]]:
        """The first and last slot of each range, and its primary's id. Empty but in a Cluster."""
        if self._service or not self._is_discovered:
            return []
        ranges = self._ask(lambda node, _: node.execute_command("CLUSTER", "SLOTS"))
        return sorted((first, last, primary[2]) for first, last, primary, *_ in ranges)

    def discover_master(self, _: object) -> Address:
        """The primary's address, as redis-py's pools ask it of Sentinel. A Cluster answers too."""
        address: Address = self._ask(self._sentinels_primary if self._service else self._slot_owner)
        return address

    def _sentinels_primary(self, sentinel: Any, _: str) -> Address:
        found = sentinel.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
        if not found:
            raise redis.ConnectionError(f"no Sentinel knows a primary named {self._service!r}")
        return found[0].decode(), int(found[1])

    def _slot_owner(self, node: Any, host: str) -> Address:
        for first, last, *nodes in node.execute_command("CLUSTER", "SLOTS"):
            if first <= self._slot <= last:
                addresses = [((name or b"").decode() or host, port) for name, port, *_ in nodes]
                self._seeds = list(dict.fromkeys([*self._seeds, *addresses]))
                return addresses[0]
        raise redis.ConnectionError(f"no node of the Cluster holds slot {self._slot}")

    def _ask(self, question: Callable[[Any, str], Any]) -> Any:
        failures = []
        for host, port in self._seeds:
            try:
                with redis.Redis(host, port, retry=Retry(NoBackoff(), 0), **self._asking) as server:
                    answer = question(server, host)
            except redis.RedisError as error:
                failures.append(str(error))
            else:
                self._seeds = list(dict.fromkeys([(host, port), *self._seeds]))
                return answer
        raise redis.ConnectionError(" ".join(dict.fromkeys(failures)))


class _InThread:
    def __init__(self, servers: Servers) -> None:
        self._servers = servers

    async def discover_master(self, service: object) -> Address:
        return await asyncio.to_thread(self._servers.discover_master, service)


def _without(url: str, option: str) -> str:
    place, _, query = url.partition("?")
    return f"{place}?{urlencode([pair for pair in parse_qsl(query) if pair[0] != option])}"


def _is_cluster(server: Any, _: str) -> bool:
    info = server.info()
    if "sentinel_masters" in info:
        raise ValueError("this is a Sentinel; name its primary, as in ?sentinel=mymaster")
    return bool(info.get("cluster_enabled"))
