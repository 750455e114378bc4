"""What only operators may see: the model, the policy, and the reasons for a decision.

Each function reads the store and changes nothing.
"""

import math
from typing import Any

import msgspec
import numpy as np

from trueward.agents.fraud.features.field_names import names_by_key
from trueward.agents.fraud.features.transactions import MASK_PREFIX
from trueward.agents.fraud.learning import versions
from trueward.agents.fraud.learning.stored_model import LIVE, VERSION, LoadedModel, tables_of
from trueward.agents.fraud.policy import decider, policy_store
from trueward.agents.fraud.policy.schema import ByCapacity
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import (
    member_log_odds,
    packing,
    records,
    review_queue,
    transaction_store,
)
from trueward.models.features import registry
from trueward.models.features.rows import number_key
from trueward.streams.errors import Refusal
from trueward.streams.runtime.state import Store

MAX_PAGE = 500

Facts = dict[str, Any]

_MODEL = tables_of(LIVE)[0]


def describe_model(settings: FraudSettings, store: Store, shard_count: int) -> Facts:
    """The one that is scoring."""
    pinned = policy_store.read_in_force(store).policy.pinned
    pages = store.get_all(_MODEL) if pinned is None else versions.read_pages(store, pinned)
    serving, names = LoadedModel(settings, pages), names_by_key(store, range(shard_count))
    honest, fraud = serving.model.linear.labels_learned
    features = sorted(serving.model.linear.describe(), key=lambda feature: -abs(feature.weight))
    return {
        "model_version": serving.version,
        "pinned": pinned is not None,
        "status": serving.status,
        "fallback": serving.model.in_fallback,
        "labels": {"honest": honest, "fraud": fraud},
        "members": serving.model.weights,
        "features": [
            {"field": _name(names, feature.key)}
            | {fact: value for fact, value in feature._asdict().items() if fact != "key"}
            for feature in features
        ],
    }


def describe_versions(store: Store) -> Facts:
    return {
        "latest": int(store.get(_MODEL, [VERSION])[0] or 0),
        "pinned": policy_store.read_in_force(store).policy.pinned,
        "saved": msgspec.to_builtins(versions.read_notes(store)),
    }


def describe_policy(store: Store) -> Facts:
    return policy_store.read_in_force(store).policy.model_dump(mode="json")


def describe_thresholds(
    settings: FraudSettings, store: Store, shard_count: int, now: float
) -> Facts:
    """Those in force, with the score that a capacity now comes to."""
    thresholds = decider.thresholds_of(policy_store.read_in_force(store).policy, settings)
    facts = thresholds.model_dump()
    if isinstance(thresholds, ByCapacity):
        facts["review_above"] = decider.review_above(thresholds, store, shard_count, now)
    return facts


def queue_page(
    settings: FraudSettings, store: Store, shard_count: int, name: str, after: str, limit: int
) -> Facts:
    if not 1 <= limit <= MAX_PAGE:
        raise Refusal("limit", f"must be from 1 to {MAX_PAGE}")
    entries, cursor, total = review_queue.page(store, shard_count, name, after, limit)
    found = _explain_all(settings, store, shard_count, [id_ for _, id_ in entries])
    items = [found[id_] | {"decided_at": added} for added, id_ in entries if id_ in found]
    return {"total": total, "next": cursor, "items": items}


def explain(settings: FraudSettings, store: Store, shard_count: int, id_: str) -> Facts | None:
    """A stored decision, with its inputs and what moved its score most. None if there is none."""
    key = id_.encode(errors="replace")
    return _explain_all(settings, store, shard_count, [key]).get(key)


def _explain_all(
    settings: FraudSettings, store: Store, shard_count: int, asked: list[bytes]
) -> dict[bytes, Facts]:
    stored = transaction_store.stored_as(records.SCORED, asked, store)
    ids, headers, _, rows, _, packed = packing.unpack(*stored, store)
    names = names_by_key(store, range(shard_count)) if ids else {}
    names |= {number_key(name): name for name in member_log_odds.cell_names()}
    overrides = {
        n: policy_store.override_name(store, n) for n in {*headers["override"].tolist()} if n
    }
    explained = {}
    for row, decision in enumerate(records.decisions_of(ids, headers)):
        cells = slice(rows.starts[row], rows.starts[row + 1])
        texts = iter(packing.texts_of(packed[row], cells.stop - cells.start))
        values = [
            (_name(names, key), next(texts) if key & 1 else float(f"{value:.7g}"))
            for key, value in zip(rows.keys[cells].tolist(), rows.values[cells], strict=True)
        ]
        facts = msgspec.structs.asdict(decision) | _facts(
            headers[row], packed[row], values, settings
        )
        if override := overrides.get(headers[row]["override"]):
            facts["reasons"].insert(0, {"rule": override})
        explained[ids[row]] = facts
    return explained


def _facts(
    header: Any, record: bytes, values: list[tuple[str, Any]], settings: FraudSettings
) -> Facts:
    past = registry.history_fields(settings.entities)
    values = [
        (field, float(f"{past[field](np.array(value)):.5g}"))
        if field in past and isinstance(value, float)
        else (field, value)
        for field, value in values
    ]
    hashes = records.rows_as_bytes(np.frombuffer(packing.entity_bytes(record), np.uint64))
    known = len(hashes) == len(settings.entities)
    fields = settings.entities if known else [f"entity {n + 1}" for n in range(len(hashes))]
    masks = {f: MASK_PREFIX + h.hex() for f, h in zip(fields, hashes, strict=True) if any(h)}
    members = member_log_odds.by_member(header, dict(values)).items()
    not_inputs = {*past, *member_log_odds.cell_names()}
    shadow = {
        "score": float(f"{header['shadow_score']:.7g}"),
        "decision": records.DECISIONS[header["shadow_decision"]],
    }
    return {
        "time": float(header["time"]),
        "label": None if header["label"] == records.NO_LABEL else int(header["label"]),
        "let_through": bool(header["let_through"]),
        "reasons": [
            {"field": values[cell][0], "value": values[cell][1], "effect": round(float(effect), 2)}
            for cell, effect in zip(header["reason_cells"], header["reason_effects"], strict=True)
            if effect
        ],
        "members": {name: round(odds, 2) for name, odds in members if not math.isnan(odds)},
        "shadow": shadow if header["shadow"] else None,
        "inputs": masks | {field: value for field, value in values if field not in not_inputs},
        "history": {field: value for field, value in values if field in past},
    }


def _name(names: dict[int, str], key: int) -> str:
    return names.get(key & ~1, f"field {key:08x}")
