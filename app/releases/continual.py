"""Starts, stops and reads continual releases. Each is paid for in full before it starts."""

import time
from typing import Any

from trueward.agents.privacy.processor import REQUEST
from trueward.agents.privacy.running import Running
from trueward.agents.privacy.samplers import SecureNoise
from trueward.agents.privacy.series import OF_TRANSACTIONS, Series
from trueward.releases.base import Facts
from trueward.releases.ledger import Entry, Ledger, OverBudget, key_beside
from trueward.releases.site import Site
from trueward.streams.errors import Refusal
from trueward.streams.redis.store import RedisStore
from trueward.streams.validation import validated

MOST_RUNNING = 32

_LOCK_SECONDS = 120


def start(site: Site, options: object) -> Facts:
    """Asking again for a series that exists costs nothing, and changes nothing."""
    series, entities = validated(Series, options), site.settings.fraud.entities
    SecureNoise()
    if series.of in OF_TRANSACTIONS and series.person not in entities:
        raise Refusal("person", f"must be one of the service's entities, {list(entities)}")
    with site.store.client.lock(key_beside(site.store, "starting"), timeout=_LOCK_SECONDS):
        others = _all(site.store)
        if known := others.get(series.name):
            if known.series.model_dump() != series.model_dump():
                raise Refusal("name", "is taken by another series", conflict=True)
            return known.describe()
        if sum(not other.is_over for other in others.values()) >= MOST_RUNNING:
            raise Refusal(None, f"at most {MOST_RUNNING} series run at once; stop one first")
        return _pay_and_start(site, series)


def _pay_and_start(site: Site, series: Series) -> Facts:
    """Every attempt pays under one token, until the commit that starts the series uses it up."""

    def ask(action: str) -> Any:
        return site.ask(REQUEST, (action, series.home.decode(), series.model_dump()))

    ledger, token = Ledger(site.store), ask("reserve")
    if token:  # If not, an earlier attempt has just got through.
        of = f"{series.of}, as {series.name}"
        try:
            ledger.spend(Entry(time.time(), "series", of, series.unit, series.cost, token))
        except OverBudget:
            ask("cancel")
            raise
        ledger.await_replica(token)
    started: Facts = ask("start")
    return started


def stop(site: Site, name: str) -> Facts | None:
    known = _all(site.store).get(name)
    return site.ask(REQUEST, ("stop", known.series.home.decode(), name)) if known else None


def describe(site: Site) -> list[Facts]:
    return [running.describe() for _, running in sorted(_all(site.store).items())]


def _all(store: RedisStore) -> dict[str, Running]:
    shards = range(store.shard_count)
    return {r.series.name: r for shard in shards for r in Running.all_in(store, shard)}
