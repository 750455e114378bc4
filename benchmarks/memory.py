"""Redis's memory for each stored transaction, by size of batch and by table.

A service takes payments over HTTP. Then each table is deleted in turn, and is charged what that
takes off `used_memory`.
"""

import argparse
import json
import time
from collections import Counter, defaultdict
from itertools import islice

from benchmarks.payments import ENTITIES, payments
from benchmarks.workspace import scratch
from tests.services import RedisServer, Service
from trueward.agents.warm_up import warm_up

PARTS = {
    "records": ["transactions", "transaction-notes"],
    "layouts": ["layouts", "open-layouts", "retained-layouts"],
    "queues": ["retained", "immature", "immature-index", "maturing", "reviews", "reviews-index"],
    "search": ["search-segments", "search-columns"],
    "entities": ["entities", "entities-changelogs", "entity-snapshots"],
}
STORED = "records", "layouts", "queues"
BOUNDED = "bounded"
"""All that does not grow with transactions, such as the model and its sample."""
SECONDS_TO_INDEX = 3


def send(service, pairs, batch, labelled):
    """With `labelled`, each batch's labels follow it at once, so the model keeps changing."""
    while some := list(islice(pairs, batch)):
        assert service.post("transactions", [payment for payment, _ in some])[0] == 200
        if labelled:
            labels = [{"id": p["id"], "label": fraud, "source": "chargeback"} for p, fraud in some]
            assert service.post("labels", labels)[0] == 200


def bytes_by_part(client):
    client.config_set("appendonly", "no")  # Which frees its buffers.
    part_of = {table: part for part, tables in PARTS.items() for table in tables}
    keys, used = defaultdict(list), Counter()
    for key in client.scan_iter():
        keys[part_of.get(key.decode().rpartition(":")[2], BOUNDED)].append(key)
    for part, theirs in keys.items():
        asked = client.pipeline().info("memory").delete(*theirs).info("memory")
        before, _, after = asked.execute()
        used[part] = before["used_memory"] - after["used_memory"]
    return used


def measure(count, batch, labelled=False, entities=(), **kind):
    settings = {"entity_key": "for a benchmark only", "fraud__entities": json.dumps(entities)}
    with scratch() as folder, RedisServer(folder) as redis:
        with Service(folder, redis=redis.url, **settings) as service:
            send(service.ready(), payments(count, **kind), batch, labelled)
            for field in entities[:1]:  # Any erasure empties the journals.
                service.post("fraud/erase-entity", {"field": field, "value": "nobody"})
            time.sleep(SECONDS_TO_INDEX)
        return bytes_by_part(redis.client)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 10, 1000])
    cases = {
        "uuid": {},
        "provider": {"ids": "provider"},
        "labelled": {"labelled": True},
        "labelled-whole": {"labelled": True, "missing": 0},
        "entities": {"labelled": True, "entities": ENTITIES},
    }
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    given = parser.parse_args()
    warm_up()
    print("case", "batch", "total", *PARTS, f"{BOUNDED} MB", sep="\t")
    for name in given.cases:
        for batch in given.batches:
            used = measure(given.count, batch, customers=given.count // 4, **cases[name])
            each = [sum(used[part] for part in STORED), *(used[part] for part in PARTS)]
            rounded = (round(size / given.count) for size in each)
            print(name, batch, *rounded, f"{used[BOUNDED] / 1e6:.1f}", sep="\t", flush=True)
