"""The deployment's recent traffic and quality, as an operator reads them."""

from typing import Any, TypedDict

import numpy as np

from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import activity
from trueward.agents.fraud.store.activity import LIVE, LIVE_BESIDE_SHADOW, SHADOW, Buckets
from trueward.agents.fraud.store.records import DECISIONS, DECLINED, FLAGGED
from trueward.models.ensemble.registry import member_names
from trueward.models.evaluation import Ranking, precision_and_recall
from trueward.streams.errors import Refusal
from trueward.streams.runtime import timers
from trueward.streams.runtime.state import Store

Quality = dict[str, float | None]

_SHADOWED = {"shadow": SHADOW, "live_beside_shadow": LIVE_BESIDE_SHADOW}


class Totals(TypedDict):
    traffic: dict[str, int]
    quality: dict[str, Quality]


class TimeSeries(TypedDict):
    start: list[float]
    traffic: dict[str, list[int]]
    quality: dict[str, dict[str, list[float | None]]]
    weights: dict[str, list[float | None]]


class Overview(TypedDict):
    span: str
    bucket_seconds: int
    labels_held: bool
    """Whether some labels are not counted yet, since their transactions have not matured."""
    totals: Totals
    scores: dict[str, list[float]]
    series: TimeSeries


def overview(
    settings: FraudSettings, store: Store, shard_count: int, span: str, now: float
) -> Overview:
    """Totals over a span, and series with an entry for each bucket. None is undefined."""
    if span not in activity.SPANS:
        raise Refusal("span", f"must be one of {', '.join(activity.SPANS)}")
    buckets = activity.read(store, shard_count, span, now)
    shadowed = bool(buckets["shadow_decisions"].any() or buckets["outcomes"][:, SHADOW].any())
    models = {"live": LIVE} | (_SHADOWED if shadowed else {})
    traffic = {
        "transactions": buckets["decisions"].sum(axis=1),
        **dict(zip(DECISIONS, buckets["decisions"].T, strict=True)),
        "overridden": buckets["overridden"],
        "let_through": buckets["let_through"],
    }
    if shadowed:
        by_decision = zip(DECISIONS, buckets["shadow_decisions"].T, strict=True)
        traffic |= {f"shadow_{decision}": counts for decision, counts in by_decision}
    return {
        "span": span,
        "bucket_seconds": activity.SPANS[span][0],
        "labels_held": any(timers.pages(store, "maturing", s) for s in range(shard_count)),
        "totals": {
            "traffic": {name: int(counts.sum()) for name, counts in traffic.items()},
            "quality": {name: quality(buckets, model) for name, model in models.items()},
        },
        "scores": {
            "edges": activity.SCORE_EDGES.tolist(),
            "transactions": _whole(buckets["scores"].sum(axis=0)),
            **dict(
                zip(("honest", "fraud"), _whole(buckets["ranked"][:, LIVE].sum(0)), strict=True)
            ),
        },
        "series": {
            "start": buckets["start"].tolist(),
            "traffic": {name: _whole(counts) for name, counts in traffic.items()},
            "quality": {name: _quality_series(buckets, model) for name, model in models.items()},
            "weights": _weights(buckets, member_names(settings.scores)),
        },
    }


def quality(buckets: Buckets, model: int) -> Quality:
    """A model's quality over some buckets.

    Counts are clipped, since one falls below zero if a correction had to guess the old label's
    time.
    """
    outcomes = buckets["outcomes"][:, model].sum(axis=0).clip(0)
    labels = int(outcomes.sum())
    ranking = Ranking(buckets["ranked"][:, model].sum(axis=0).clip(0))
    precision, recall = precision_and_recall(outcomes, FLAGGED)
    decline_precision, decline_recall = precision_and_recall(outcomes, DECLINED)
    return {
        "labels": labels,
        "frauds": int(outcomes[1].sum()),
        "precision": precision,
        "recall": recall,
        "decline_precision": decline_precision,
        "decline_recall": decline_recall,
        "average_precision": ranking.average_precision(),
        "log_loss": max(float(buckets["loss"][:, model].sum()), 0.0) / labels if labels else None,
    }


def _quality_series(buckets: Buckets, model: int) -> dict[str, list[float | None]]:
    blank = quality(buckets[:0], model)
    labelled = np.ravel(buckets["outcomes"][:, model].any(axis=(1, 2))).tolist()
    each = [
        quality(buckets[i : i + 1], model) if any_ else blank for i, any_ in enumerate(labelled)
    ]
    return {name: [figures[name] for figures in each] for name in blank}


def _weights(buckets: Buckets, members: tuple[str, ...]) -> dict[str, list[float | None]]:
    """Each member's weight by bucket. A bucket with no labels has the weights of the one before."""
    weighed = np.where(buckets["weighings"] > 0, np.arange(len(buckets)), -1)
    latest = np.maximum.accumulate(weighed).tolist()
    means = (buckets["weights"] / np.maximum(buckets["weighings"], 1)[:, None]).round(4).tolist()
    return {
        member: [means[i][column] if i >= 0 else None for i in latest]
        for column, member in enumerate(members)
    }


def _whole(counts: Buckets) -> list[Any]:
    whole: list[Any] = counts.clip(0).astype(np.int64).tolist()
    return whole
