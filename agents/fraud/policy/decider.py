"""From scores to decisions: thresholds, then lists and rules, then the share let through."""

import math

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from trueward.agents.fraud.features.transactions import Transactions
from trueward.agents.fraud.policy.conditions import FieldValues, met_before_masking
from trueward.agents.fraud.policy.policy_store import PolicyStore
from trueward.agents.fraud.policy.rules import Applied, Overrides
from trueward.agents.fraud.policy.schema import ByCapacity, ByCost, ByScore, Policy, Thresholds
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import activity
from trueward.agents.fraud.store.records import (
    APPROVE,
    CHALLENGE,
    DECISIONS,
    DECLINE,
    REVIEW,
    TRAINED,
    Headers,
)
from trueward.models.features import cells
from trueward.models.features.definitions import Floats
from trueward.models.features.rows import Rows, number_key
from trueward.streams.durations import DAY
from trueward.streams.runtime.state import State, Store

Decisions = NDArray[np.uint8]

_REFRESH_SECONDS = 10


def thresholds_of(policy: Policy, settings: FraudSettings) -> Thresholds:
    return policy.thresholds or ByScore(
        by="score", review_above=settings.review_above, decline_above=settings.decline_above
    )


def review_above(capacity: ByCapacity, store: Store, shard_count: int, now: float) -> float:
    """The review threshold at which the last day's traffic would just have filled the capacity."""
    buckets = activity.read(store, shard_count, "day", now)
    busy = buckets["start"][buckets["scores"].any(axis=1)]
    if not len(busy):
        return capacity.decline_above
    opening = activity.read(store, shard_count, "quarter-hour", now)
    recent = opening["start"][opening["scores"].any(axis=1)]
    is_young = busy[0] >= opening["start"][0] and len(recent)
    seconds = max(now - (recent[0] if is_young else busy[0]), _REFRESH_SECONDS)
    below = np.append(0, buckets["scores"].sum(axis=0).cumsum())
    undeclined = np.interp(capacity.decline_above, activity.SCORE_EDGES, below)
    approved = undeclined - capacity.reviews_per_day * seconds / DAY
    return min(float(np.interp(approved, below, activity.SCORE_EDGES, 0)), capacity.decline_above)


class Decider:
    """Turns scores into decisions, by one set of thresholds, lists and rules."""

    def __init__(
        self, thresholds: Thresholds, overrides: Overrides, policy_store: PolicyStore, amount: str
    ):
        self.overrides = overrides
        self._thresholds = thresholds
        self._vocabulary = policy_store.vocabulary
        self._amount = number_key(amount)
        self._review_above, self._refresh_at = 1.0, -math.inf

    def refresh(self, state: State) -> None:
        """Work out the threshold for a review capacity again, if that is due."""
        if isinstance(chosen := self._thresholds, ByCapacity) and state.now >= self._refresh_at:
            self._review_above = review_above(chosen, state.store, state.shards.count, state.now)
            self._refresh_at = state.now + _REFRESH_SECONDS

    def decide(
        self, batch: Transactions, rows: Rows, scores: Floats, status: str, state: State
    ) -> tuple[Decisions, Applied]:
        """The decisions, and the rule or list that made each."""
        trusted = status == TRAINED
        decisions = self.by_model(rows, scores, state) if trusted else np.zeros(rows.size, np.uint8)
        if not self.overrides:
            return decisions, Applied(np.zeros(rows.size, np.uint32), {})
        known = scores if trusted else scores * np.nan
        values = FieldValues(self._vocabulary, batch.raw, batch.entities, rows, known, batch.former)
        return decisions, self.overrides.apply(values, decisions)

    def by_model(self, rows: Rows, scores: Floats, state: State) -> Decisions:
        """The decisions if no rule or list applies."""
        decisions = self._by_thresholds(rows, scores, state).astype(np.uint8)
        self._challenge(decisions, scores)
        return decisions

    def _challenge(self, decisions: Decisions, scores: Floats) -> None:
        """Challenge high scores in place of approvals, and of reviews with a lower bar."""
        chosen = self._thresholds
        if (above := chosen.challenge_above) is not None:
            over_reviews = isinstance(chosen, ByScore) and above > chosen.review_above
            replaced = decisions == DECISIONS.index(REVIEW if over_reviews else APPROVE)
            decisions[replaced & (scores > above)] = DECISIONS.index(CHALLENGE)

    def _by_thresholds(self, rows: Rows, scores: Floats, state: State) -> NDArray[np.intp]:
        chosen = self._thresholds
        if isinstance(chosen, ByCost):
            return _cheapest(chosen, scores, np.abs(cells.column(rows, self._amount)))
        if isinstance(chosen, ByScore):
            self._review_above = chosen.review_above
        elif state.shards.owned:  # A decision from memory has none, and no store to read.
            self.refresh(state)
        highest = chosen.decline_above
        return np.array([min(self._review_above, highest), highest]).searchsorted(scores)


def _cheapest(costs: ByCost, scores: Floats, amounts: Floats) -> NDArray[np.intp]:
    amounts = np.where(amounts > 0, amounts, 1.0)  # Or costs that are all shares would tie at zero.
    expected = (
        scores * (costs.missed_fraud + costs.missed_fraud_share * amounts),
        np.full_like(scores, math.inf if costs.review is None else costs.review),
        (1 - scores) * (costs.false_decline + costs.false_decline_share * amounts),
    )
    cheapest: NDArray[np.intp] = np.argmin(expected, axis=0)
    return cheapest


class Deciders:
    """The live and the shadow decider under one revision of the policy."""

    def __init__(self, settings: FraudSettings, policy_store: PolicyStore) -> None:
        policy, vocabulary, lists = policy_store.policy, policy_store.vocabulary, policy_store.lists
        thresholds, overrides = (
            thresholds_of(policy, settings),
            Overrides(vocabulary, lists, policy.rules),
        )
        self.live = self.shadow = Decider(thresholds, overrides, policy_store, settings.amount)
        if shadow := policy.shadow:
            overrides = (
                overrides if shadow.rules is None else Overrides(vocabulary, lists, shadow.rules)
            )
            self.shadow = Decider(
                shadow.thresholds or thresholds, overrides, policy_store, settings.amount
            )
        live, shadowing = self.live.overrides, self.shadow.overrides
        self.raw_fields = frozenset(live.raw_fields | shadowing.raw_fields)
        self.computed = frozenset(filter(vocabulary.is_computed, live.fields | shadowing.fields))
        self.text_tests = live.text_tests | shadowing.text_tests
        self._vocabulary = vocabulary
        self._share, self._salt = policy.let_through, policy_store.in_force.salt

    def attachments(self, batch: Transactions, positions: list[int]) -> list[bytes]:
        """For some transactions, the text conditions that each meets, to go with it once masked."""
        if not self.text_tests or not positions:
            return [b""] * len(positions)
        batch = batch.take(positions)
        values = FieldValues(self._vocabulary, batch.raw, batch.entities, batch.rows, batch.times)
        return met_before_masking(self.text_tests, values)

    def let_through(self, ids: list[bytes], headers: Headers) -> list[int]:
        """Approve a share of the model's own declines. Returns their positions."""
        if not self._share:
            return []
        declined = (headers["decision"] == DECISIONS.index(DECLINE)) & (headers["override"] == 0)
        bar = self._share * 2**64
        positions = np.flatnonzero(declined).tolist()
        chosen = [i for i in positions if xxh3_64_intdigest(ids[i], self._salt) < bar]
        headers["decision"][chosen], headers["let_through"][chosen] = DECISIONS.index(APPROVE), True
        return chosen
