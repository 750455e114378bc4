"""A comparison of speed is fair only while the peers compute the features that Trueward does."""

import numpy as np

from benchmarks.peers.numpy_history import History
from tests.pipeline import START, Pipeline
from trueward.agents.fraud.features.names import default_names

ENTITIES = ["card", "device", "shop"]


def test_the_python_peer_has_truewards_default_features():
    random, size = np.random.default_rng(0), 60
    pipeline, peer = Pipeline(entities=ENTITIES), History(ENTITIES)
    assert sorted(peer.names) == sorted(default_names(pipeline.settings))
    times = int(START) - 10**7 + random.integers(1, 20_000, (3, size)).cumsum().reshape(3, size)
    for batch, at in enumerate(times):
        ids = [f"{batch}-{i}" for i in range(size)]
        entities, amounts = random.integers(8, size=(size, 3)), random.integers(1, 99, size) / 2
        rows = np.c_[entities.astype(object), at, amounts].tolist()
        fields = "id", *ENTITIES, "time", "amount"
        events = (dict(zip(fields, (i, *r), strict=True)) for i, r in zip(ids, rows, strict=True))
        pipeline.send("transactions", *events)
        peer.observe(entities, at, amounts, found := np.empty((size, len(peer.names))))
        for id_, row in zip(ids, found, strict=True):
            ours = pipeline.explain(id_)["history"]
            expected = np.array([ours.get(name) for name in peer.names], float)
            np.testing.assert_allclose(row, expected, rtol=1e-4, atol=1e-4)
        is_fraud = random.random(size) < 0.2
        labels = ({"id": i, "label": y} for i, y in zip(ids, is_fraud.tolist(), strict=True))
        pipeline.send("labels", *labels)
        peer.label(entities, at, is_fraud)
