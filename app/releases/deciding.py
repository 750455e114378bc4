"""Makes a strategy-proof decision, records its draw, and applies it to the service if asked."""

import hashlib
import secrets
import time
from typing import Any

import msgspec
import numpy as np

from trueward.releases.base import Facts
from trueward.releases.ledger import key_beside
from trueward.releases.questions import Between, Outcome, Question, Threshold
from trueward.releases.releasing import Stored, source_of
from trueward.releases.shared_points import Shared
from trueward.releases.site import Site
from trueward.releases.sources import LIVE, SCORE, SHADOW
from trueward.streams.errors import Refusal
from trueward.streams.redis.store import RedisStore
from trueward.streams.validation import validated

KINDS = {kind.kind: kind for kind in (Between, Shared, Threshold)}

_DECISIONS_KEPT = 200
_SEED_SECONDS = 365 * 86400
_LIARS_SHOWN = 100
_OF_THE_SERVICE = {"between": {"first": LIVE, "second": SHADOW}, "threshold": {"score": SCORE}}
_CONDITIONS = (
    "It holds if the candidates and weights were fixed without these labels, no party added or "
    "hid points or posed as several, and the draw is not made again."
)
_LEARNED = (
    " The service's models learn from labels, so a lie could still pay by way of later scores; "
    "no guarantee covers that."
)


def decide(site: Site | None, kind: str, data: Any, options: dict[str, Any]) -> Facts:
    """With no site, nothing is recorded, stored data cannot be used, and nothing can be applied."""
    if kind not in KINDS:
        raise Refusal(None, f"a decision is one of {', '.join(KINDS)}")
    is_learned = isinstance(data, Stored) and data.what == "transactions"
    if options.get("predictions") is not None:
        options = options | {"predictions": source_of(options["predictions"])}
    question: Question = validated(
        KINDS[kind], _OF_THE_SERVICE.get(kind, {}) | options if is_learned else options
    )
    if site is None and (question.apply or isinstance(data, Stored)):
        raise Refusal(None, "this needs a deployment; give its data folder or its Redis")
    source = data.at(site) if site and isinstance(data, Stored) else source_of(data)
    columns = question.read(source)
    seed = question.seed or secrets.token_hex(16)
    if site:
        seed = _kept_seed(site, question, seed)
    outcome = question.settle(columns, seed)
    facts = {"decision": kind, "name": question.name, "of": source.name, **_facts(outcome, seed)}
    facts |= {"left_out": columns.size - outcome.labels, "warnings": columns.warnings}
    facts["conditions"] = _CONDITIONS + _LEARNED * is_learned
    if site and question.apply:
        from trueward.releases.applying import apply  # Slow to load.

        facts["applied"] = apply(site, question, outcome)
    if site:
        key, record = key_beside(site.store, "decisions"), {"time": time.time(), **facts}
        writes = site.store.client.pipeline().lpush(key, msgspec.json.encode(record))
        writes.ltrim(key, 0, _DECISIONS_KEPT - 1).execute()
    return facts


def recorded(store: RedisStore) -> list[Facts]:
    return list(
        map(msgspec.json.decode, store.client.lrange(key_beside(store, "decisions"), 0, -1))
    )


def _kept_seed(site: Site, question: Question, offered: str) -> str:
    """The same question gets the same draw, whatever the labels, so asking again gains nothing."""
    asked = msgspec.json.encode([question.kind, question.name, question.party, question.subject])
    key = key_beside(site.store, "seed:" + hashlib.sha256(asked).hexdigest())
    both = site.store.client.pipeline().set(key, offered, nx=True, ex=_SEED_SECONDS)
    seed: str = both.get(key).execute()[1].decode()
    if question.seed not in (None, seed):
        raise Refusal(
            "seed", "this question already has another; a new occasion needs a name", conflict=True
        )
    return seed


def _facts(outcome: Outcome, seed: str) -> Facts:
    candidates, totals = outcome.candidates, outcome.totals.tolist()
    chances, plain = np.array(outcome.lottery, float), int(outcome.totals.argmin())
    lies = sorted(outcome.lies, key=lambda lie: -lie.errors_saved)
    shown = (
        np.flatnonzero(chances)
        if outcome.sampled_orders or len(chances) > 20
        else range(len(chances))
    )
    return {
        "rule": outcome.rule,
        "result": candidates[outcome.chosen],
        "errors": totals[outcome.chosen],
        "expected_errors": float(chances @ totals),
        "lottery": [
            {"candidate": candidates[i], "chance": chances.item(i), "errors": totals[i]}
            for i in shown
        ],
        "lottery_sampled_from_orders": outcome.sampled_orders,
        "draw": {"seed": seed, **outcome.draw} if outcome.draw else None,
        "guarantee": outcome.guarantee,
        "ratio": outcome.ratio,
        "error_minimisation": {
            "result": candidates[plain],
            "errors": totals[plain],
            "parties_who_could_game_it": len(lies),
            "lies": [
                {"party": outcome.parties[party], "gets": candidates[wanted], "errors_saved": saved}
                for party, wanted, saved in lies[:_LIARS_SHOWN]
            ],
        },
        "parties": len(outcome.parties),
        "labels": outcome.labels,
    }
