"""A Python consumer that works a batch at a time. Arguments: HOSTS NAME MODEL REDIS_URL"""

import gc
import json
import signal
import sys
from collections import deque
from functools import partial
from itertools import chain, compress, groupby
from operator import attrgetter
from pathlib import Path

import lightgbm
import msgspec
import numpy as np
import redis
from confluent_kafka import Consumer, Message, Producer
from numpy_model import CLIP, Model

BATCH = 10_000
DECISIONS, THRESHOLDS = np.array(["approve", "review", "decline"], object), np.array([0.2, 0.8])
ID = attrgetter("id")


class Decision(msgspec.Struct, gc=False):
    id: str
    score: float
    decision: str


def score(transactions):
    records = model.describe(transactions)
    features = (records["features"] - mean) / scale
    features[np.isnan(features)] = 0
    log_odds = trees.predict(features, raw_score=True, num_threads=1)
    log_odds += model.linear(features.clip(-CLIP, CLIP), records["buckets"])
    records["features"], records["score"] = features, 1 / (1 + np.exp(-log_odds / 2))
    return records


def read(bodies):
    """The batch's transactions and labels, each with what Redis has under their ids."""
    transactions = model.decode(b"\n".join(bodies["transactions"]))
    labels = model.decode_labels(b"\n".join(bodies["labels"]))
    by_id = dict(zip(map(ID, transactions), transactions, strict=True))
    stored = store.hmget(name, [*by_id, *map(ID, labels)])
    return by_id, stored[: len(by_id)], labels, stored[len(by_id) :]


def records_of(stored):
    return np.frombuffer(b"".join(filter(None, stored)), model.record)


def learn(labels, stored):
    if len(records := records_of(stored)):
        model.learn(records, np.fromiter(map(attrgetter("label"), compress(labels, stored)), bool))


def decide(by_id, stored):
    """A repeated id gets the score that it got before."""
    repeated = list(compress(by_id, stored))
    for id_ in repeated:
        del by_id[id_]
    publish(repeated, records_of(stored)["score"])
    if by_id:
        records = score(list(by_id.values()))
        write(by_id, records)
        publish(by_id, records["score"])


def write(ids, records):
    values = records.view(f"V{records.itemsize}").tolist()
    store.execute_command("HSET", name, *chain.from_iterable(zip(ids, values, strict=True)))


def publish(ids, scores):
    decisions = DECISIONS[THRESHOLDS.searchsorted(scores)].tolist()
    lines = encoder.encode_lines(map(Decision, ids, scores.tolist(), decisions)).splitlines()
    deque(map(partial(producer.produce, f"{name}.decisions"), lines, ids), maxlen=0)


def fetch():
    bodies = {"transactions": [], "labels": []}
    for topic, messages in groupby(consumer.consume(BATCH, 0.05), Message.topic):
        bodies[topic.removeprefix(f"{name}.")] += map(Message.value, messages)
    return bodies


def commit():
    producer.flush()
    consumer.commit(asynchronous=True)


hosts, name, path, redis_url = sys.argv[1:]
job = json.loads(Path(path).read_text())
model, trees = Model(job), lightgbm.Booster(model_str=job["booster"])
mean, scale = np.float32(job["mean"]), np.float32(job["scale"])
store, encoder = redis.Redis.from_url(redis_url, protocol=2), msgspec.json.Encoder()
client = {"bootstrap.servers": hosts, "enable.metrics.push": False}
producer = Producer(client | {"linger.ms": 100})
client |= {"group.id": name, "auto.offset.reset": "earliest", "enable.auto.commit": False}
consumer = Consumer(client | {"max.partition.fetch.bytes": 8 * 2**20})
consumer.subscribe([f"{name}.transactions", f"{name}.labels"])
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
gc.disable()  # It makes no cycles.
try:
    while True:
        if any((bodies := fetch()).values()):
            by_id, earlier, labels, labelled = read(bodies)
            learn(labels, labelled)
            decide(by_id, earlier)
            commit()
finally:
    consumer.close()
