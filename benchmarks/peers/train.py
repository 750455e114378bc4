"""Fits the trees that both Kafka peers use, as a team would offline. Arguments: HISTORY MODEL

HISTORY has the job's fields, and rounds of past transactions with the labels that came with them.
"""

import json
import sys
from pathlib import Path

import msgspec
import numpy as np
import trees
from numpy_model import Model

DEPTH = trees.PARAMETERS["max_depth"]


def complete(root):
    """A tree as a full one, level by level, which Java can walk without a branch."""
    splits, level = [], [root]
    for _ in range(DEPTH):
        splits += [(n.get("split_feature", 0), n.get("threshold", 0)) for n in level]
        level = [n.get(side, n) for n in level for side in ("left_child", "right_child")]
    return *zip(*splits, strict=True), [leaf["leaf_value"] for leaf in level]


job, rounds = msgspec.msgpack.decode(Path(sys.argv[1]).read_bytes())
model, records, examples, labels = Model(job), {}, [], []
for part in rounds:
    if came := model.decode_labels(b"\n".join(part["labels"][1])):
        examples.append(np.frombuffer(b"".join(records[c.id] for c in came), model.record))
        labels.append(np.array([c.label for c in came]))
        model.count_labels(examples[-1], labels[-1])
    transactions = model.decode(b"\n".join(part["transactions"][1]))
    made = model.describe(transactions).view(f"V{model.record.itemsize}").tolist()
    records.update(zip((t.id for t in transactions), made, strict=True))
features = np.concatenate(examples)["features"]
mean, scale = np.nanmean(features, axis=0), np.nanstd(features, axis=0) + 1e-3
booster = trees.fit(np.nan_to_num((features - mean) / scale), np.concatenate(labels))
forest = [complete(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]
assert len(forest) == trees.TREES
for name, lists in zip(("splits", "thresholds", "leaves"), zip(*forest, strict=True), strict=True):
    job[name] = np.concatenate(lists).tolist()
job |= {"mean": mean.tolist(), "scale": scale.tolist(), "booster": booster.model_to_string()}
Path(sys.argv[2]).write_text(json.dumps(job))
