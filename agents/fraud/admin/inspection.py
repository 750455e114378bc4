"""Summarises the model, and explains stored decisions. Only operators may see either."""

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, TypedDict

import numpy as np

from trueward.agents.fraud.admin.gaming import GamedField, gamed_fields
from trueward.agents.fraud.features import gaps
from trueward.agents.fraud.features.field_names import names_by_key
from trueward.agents.fraud.features.names import REGISTERED, Definition, history_in, name_of
from trueward.agents.fraud.features.values import MASK_PREFIX, fit_to_show
from trueward.agents.fraud.labels import source_in
from trueward.agents.fraud.learning import versions
from trueward.agents.fraud.learning.stored_model import LIVE, LoadedModel, tables_of
from trueward.agents.fraud.maturity import window
from trueward.agents.fraud.policy import policy_store
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import member_log_odds, packing, records, transaction_store
from trueward.agents.fraud.store.entity_order import EntityOrder
from trueward.models.features import registry
from trueward.models.features.rows import Rows, number_key
from trueward.streams.personal import HIDDEN
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Store

_MODEL = tables_of(LIVE)[0]
_latest: tuple[FraudSettings, Callable[[str], Definition | None]] | None = None


class FeatureWeight(TypedDict):
    field: str
    mean: float
    deviation: float
    weight: float
    ease: float
    ease_is_given: bool


class ModelSummary(TypedDict):
    model_version: int
    pinned: bool
    learner: str
    optimiser: str
    status: str
    fallback: bool
    labels: dict[str, int]
    maturity: window.MaturitySummary
    backfill: gaps.Progress | None
    members: dict[str, float]
    features: list[FeatureWeight]
    gaming: list[GamedField]


class Reason(TypedDict, total=False):
    """The rule that decided, or a field with its effect on the log-odds of fraud."""

    rule: str
    field: str
    value: str | float
    effect: float


class ShadowDecision(TypedDict):
    score: float
    decision: str


class Explanation(TypedDict):
    id: str
    score: float
    decision: str
    model_version: int
    status: str
    time: float | None
    label: int | None
    label_source: str | None
    loaded: bool
    let_through: bool
    reasons: list[Reason]
    members: dict[str, float]
    shadow: ShadowDecision | None
    inputs: dict[str, str | float]
    history: dict[str, float]


def describe_model(
    settings: FraudSettings, store: Store, shard_count: int, version: int | None = None
) -> ModelSummary:
    """Summarise a saved version, or else the model that is scoring: the pinned or the latest."""
    pinned = policy_store.read_in_force(store).policy.pinned
    version = pinned if version is None else version
    pages = store.get_all(_MODEL) if version is None else versions.read_pages(store, version)
    serving, names = LoadedModel(settings, pages), names_by_key(store, range(shard_count))
    honest, fraud = serving.model.linear.labels_learned
    features = sorted(serving.model.linear.describe(), key=lambda feature: -abs(feature.weight))
    moved = {response.key for response in serving.model.linear.responses()}
    return {
        "model_version": serving.version,
        "pinned": pinned == serving.version,
        "learner": serving.settings.learner,
        "optimiser": serving.settings.optimiser,
        "status": serving.status,
        "fallback": serving.model.in_fallback,
        "labels": {"honest": honest, "fraud": fraud},
        "maturity": window.describe(settings, store),
        "backfill": gaps.progress(store, shard_count),
        "members": serving.model.weights,
        "features": [
            {
                "field": name_of(_name(names, feature.key), settings.entities),
                "mean": feature.mean,
                "deviation": feature.deviation,
                "weight": feature.weight,
                "ease": feature.ease if feature.ease_is_given or feature.key in moved else 0.0,
                "ease_is_given": feature.ease_is_given,
            }
            for feature in features
        ],
        "gaming": gamed_fields(settings, store, serving.model, names),
    }


def explain(
    settings: FraudSettings, store: Store, shard_count: int, id_: str
) -> Explanation | None:
    """A stored decision, with its inputs and what moved its score most. None if there is none."""
    key = id_.encode(errors="replace")
    return explain_all(settings, store, shard_count, [key]).get(key)


def explain_all(
    settings: FraudSettings, store: Store, shard_count: int, asked: list[bytes]
) -> dict[bytes, Explanation]:
    return explain_records(settings, store, shard_count, transaction_store.read(asked, store))


def explain_records(
    settings: FraudSettings, store: Store, shard_count: int, found: records.Records
) -> dict[bytes, Explanation]:
    ids, headers, _, rows, *_ = found
    if not ids:
        return {}
    order = EntityOrder(settings.entities, store, Shards(shard_count, frozenset()))
    entities, markers = order.by_field(found), set(order.markers)
    hidden = order.value_keys  # Until a backfill replaces them with hashes.
    names = names_by_key(store, range(shard_count))
    names |= {number_key(name): name for name in member_log_odds.cell_names()}
    overrides = {
        n: policy_store.override_name(store, n) for n in {*headers["override"].tolist()} if n
    }
    explained, define = {}, _definitions(settings)
    units = _in_own_units(rows, names, define)
    is_hidden = cache(lambda field: number_key(field) in hidden)
    for row, decision in enumerate(records.decisions_of(ids, headers)):
        cells = slice(rows.starts[row], rows.starts[row + 1])
        texts = iter(packing.texts_of(found, row))
        values = [
            (_name(names, key), next(texts) if key & 1 else value)
            for key, value in zip(
                rows.keys[cells].tolist(), rows.values[cells].tolist(), strict=True
            )
            if key not in markers
        ]
        values = [(f, HIDDEN if is_hidden(f) else value) for f, value in values]
        hashes = zip(order.known, records.rows_as_bytes(entities[row]), strict=True)
        masks = {field: MASK_PREFIX + hashed.hex() for field, hashed in hashes if any(hashed)}
        source = source_in(found.sources[row])
        explanation = _explanation(
            decision, headers[row], source, masks, *_as_shown(values, define, units)
        )
        if override := overrides.get(headers[row]["override"]):
            explanation["reasons"].insert(0, {"rule": override})
        explained[ids[row]] = explanation
    return explained


def _definitions(settings: FraudSettings) -> Callable[[str], Definition | None]:
    """A cached parser of features' names. Parsing them is half the cost of a look-up."""
    global _latest
    if not (latest := _latest) or latest[0] is not settings:
        _latest = latest = settings, lru_cache(4096)(partial(history_in, settings))
    return latest[1]


def _in_own_units(
    rows: Rows, names: dict[int, str], define: Callable[[str], Definition | None]
) -> dict[str, dict[float, float]]:
    """For each history feature, its stored values in the units that users see."""
    units = {}
    for key in np.unique(rows.keys).tolist():
        if not key & 1 and (feature := define(cell := _name(names, key))):
            stored = np.array(list({*rows.values[rows.keys == key].tolist()}))
            pairs = zip(stored.tolist(), feature.in_own_units(stored).tolist(), strict=True)
            units[cell] = {value: float(f"{own:.9g}") for value, own in pairs}
    return units


def _as_shown(
    values: list[tuple[str, Any]],
    define: Callable[[str], Definition | None],
    units: dict[str, dict[float, float]],
) -> tuple[list[tuple[str, Any]], set[str]]:
    """A record's cells in their own units, and the names of those that are history features."""
    features = [define(cell) if isinstance(value, float) else None for cell, value in values]
    # One from format 1 has only decayed sums, and shows them as its rules saw them.
    is_old = all(feature.aggregate == REGISTERED for feature in features if feature)
    shown, past = [], set()
    for (field, value), feature in zip(values, features, strict=True):
        if feature and is_old:
            unscaled = registry.history_fields([feature.entity])[feature.cell]
            value = float(f"{unscaled(np.array(value)):.5g}")
            past.add(field)
        elif feature:
            field, value = feature.name, units[field].get(value, value)
            past.add(field)
        else:
            value = fit_to_show(field, float(f"{value:.7g}") if isinstance(value, float) else value)
        shown.append((field, value))
    return shown, past


def _explanation(
    decision: records.Decision,
    header: Any,
    source: str,
    masks: dict[str, str],
    values: list[tuple[str, Any]],
    past: set[str],
) -> Explanation:
    members = member_log_odds.by_member(header, dict(values)).items()
    not_inputs = {*past, *member_log_odds.cell_names()}
    shadow: ShadowDecision = {
        "score": float(f"{header['shadow_score']:.7g}"),
        "decision": records.DECISIONS[header["shadow_decision"]],
    }
    return {
        "id": decision.id,
        "score": decision.score,
        "decision": decision.decision,
        "model_version": decision.model_version,
        "status": decision.status,
        "time": float(header["time"]),
        "label": None if header["label"] == records.NO_LABEL else int(header["label"]),
        "label_source": source or None,
        "loaded": bool(records.is_loaded(header)),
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
    return names.get(key & ~1) or f"field {key:08x}"
