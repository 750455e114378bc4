"""Trains the live and shadow models on one worker, and keeps the other workers' copies current."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud import metrics
from trueward.agents.fraud.features import names
from trueward.agents.fraud.learning import versions
from trueward.agents.fraud.learning.drift_monitor import DriftMonitor
from trueward.agents.fraud.learning.stored_model import (
    LEARNER_SHARD,
    LIVE,
    SHADOW,
    LoadedModel,
    Pages,
    StoredModel,
)
from trueward.agents.fraud.policy.policy_store import InForce
from trueward.agents.fraud.policy.schema import Shadow
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import member_log_odds, packing, records
from trueward.agents.fraud.store.activity import Activity
from trueward.models.features.rows import Rows, number_key
from trueward.models.strategic import Examples
from trueward.models.strategic.state import TOTALS
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import MemoryStore, State, Store

EXAMPLE = "example"

_NO_VERSION = -1


class Learner:
    """The owner of `LEARNER_SHARD` learns, and commits each version with its examples.

    Trees are refitted in another thread, unless `refit_inline`: then as soon as it is due, so that
    the same events always give the same model. If `is_replay`, no queues or statistics are kept for
    operators, the model is stored only by `store_models`, and refits follow `refit_beside`.
    """

    def __init__(
        self, settings: FraudSettings, store: Store, shards: Shards, *, refit_inline: bool
    ) -> None:
        self._settings = settings
        self._writer = LEARNER_SHARD in shards.owned
        self._refit_inline = refit_inline
        self.is_replay = False
        self._shadow_number = 0
        self._pinned: LoadedModel | None = None
        self.live = StoredModel(LIVE, settings, store, writer=self._writer)
        self.shadow: StoredModel | None = None
        self.shadow_features: list[names.Definition] = []
        self.versions = versions.Versions(store)
        self.activity = Activity(store, shards)
        self.drift_monitor = DriftMonitor(store, shards)

    @property
    def serving(self) -> LoadedModel:
        return self._pinned or self.live

    @property
    def _pinned_version(self) -> int | None:
        return self._pinned.version if self._pinned else None

    @property
    def shadow_mark(self) -> int:
        return records.shadow_mark(self._shadow_number)

    def adopt(self, in_force: InForce, store: Store, state: State | None = None) -> None:
        """Take up the pin and the shadow of a policy."""
        pinned, shadow = in_force.policy.pinned, in_force.policy.shadow
        found = (names.find(name, self._settings) for name in (shadow.features if shadow else ()))
        self.shadow_features = list(filter(None, found))
        if pinned is None:
            self._pinned = None
        elif pinned != self._pinned_version:
            self._pinned = LoadedModel(self._settings, versions.read_pages(state or store, pinned))
        if shadow is None:
            self.shadow = None
        elif in_force.shadow_number != self._shadow_number:
            self.shadow = StoredModel(SHADOW, shadow, store, writer=self._writer)
            self._shadow_number = in_force.shadow_number

    def is_for_shadow(self, rows: Rows) -> NDArray[np.bool_]:
        """Which cells are features that the shadow has asked for."""
        return np.isin(rows.keys, [number_key(feature.cell) for feature in self.shadow_features])

    def replace_shadow(self, settings: Shadow | None, number: int, state: State) -> None:
        """A new shadow starts from what the live model has learned, if it has the same loss."""
        if self.shadow:
            self.shadow.delete(state)
        self.shadow, self._shadow_number = None, number
        if settings:
            self.shadow = StoredModel(SHADOW, settings, MemoryStore(), writer=True)
            if settings.loss == self._settings.loss:
                self.shadow.copy(self.live, state)
            else:
                self.shadow.skip((_NO_VERSION, self.live.version), state)

    def save_version(self, reason: str, state: State) -> None:
        self.versions.save(self.live, reason, self._pinned_version, state)

    def replace(
        self,
        pages: Pages,
        cause: str,
        state: State,
        sampled_until: float = math.inf,
        own_version: int = _NO_VERSION,
    ) -> None:
        """Carry on learning from another model, or an `own_version`. This one is saved first."""
        if any(self.live.model.linear.labels_learned):
            self.save_version(f"before {cause}", state)
        discarded = own_version, self.live.version
        self.live.replace(pages, sampled_until, state)
        self.live.skip(discarded, state)
        self.save_version(cause, state)

    def submit(self, examples: records.Records, state: State) -> None:
        """Learn from records whose `label` is to replace what was `learned`. It may be none."""
        if not self._writer:
            for example in packing.repack(examples):
                state.send(LEARNER_SHARD, Event(EXAMPLE, example, state.now))
        elif (is_withdrawal := examples.headers["label"] == records.NO_LABEL).any():
            for i, withdraws in enumerate(is_withdrawal):  # In order: one may undo another.
                (self._withdraw if withdraws else self._learn)(examples.take(np.array([i])), state)
        elif len(examples.headers):
            self._learn(examples, state)

    def receive(self, examples: Sequence[Event], state: State) -> None:
        nameless = [b""] * len(examples)
        self.submit(packing.unpack(nameless, [e.body for e in examples], state), state)

    def store_models(self, state: State) -> None:
        for stored in self._models():
            stored.finish_refit(state)
            stored.publish(state)

    def on_timer(self, state: State) -> None:
        for stored in self._models():
            if not self._writer:
                stored.follow(state.store)
            elif not self._refit_inline:
                stored.refit_in_background(state)
        if self._writer:
            self._restart_failed_pool(state)
            self.versions.save_if_due(self.live, self._pinned_version, state)
        self.drift_monitor.on_timer(self.serving.model.weights, state)
        self._announce(state)

    def expand_cheap(self, keys_from: Callable[[frozenset[str]], set[int]]) -> None:
        """What derives from a field that the settings call cheap is cheap too."""
        for stored in self._models():
            stored.model.cheap = frozenset(keys_from(stored.settings.cheap))

    def refit_without_rest(self, state: State) -> bool:
        """Start or take up any refit that is due. True while one is under way."""
        return self._writer and sum(s.refit_without_rest(state) for s in self._models()) > 0

    def forget(self, state: State, sampled_by: float) -> None:
        for stored in self._models():
            added_at = stored.model.sample.entries["added_at"]
            stored.drop_from_sample(np.flatnonzero(added_at <= sampled_by), state)

    def forget_entity(self, hashes: list[bytes], fingerprints: list[int], state: State) -> int:
        """Drop and count its sampled rows. Those from before it was an entity lack its hashes."""
        dropped = 0
        for stored in self._models():
            sample = stored.model.sample
            is_theirs = np.isin(sample.entries["seed"], np.array(fingerprints, np.uint64))
            for slots in (np.flatnonzero(is_theirs), *map(sample.tagged, hashes)):
                dropped += stored.drop_from_sample(slots, state)
        return dropped

    def _restart_failed_pool(self, state: State) -> None:
        """One that was loaded, imported or rolled back to, while no label comes."""
        failures = self.live.model.failures
        self.live.model.restart_failed_pool()
        if self.live.model.failures > failures:
            self.live.publish(state)
            self.drift_monitor.note_fallback(state)

    def _models(self) -> list[StoredModel]:
        return [self.live, self.shadow] if self.shadow else [self.live]

    def _withdraw(self, example: records.Records, state: State) -> None:
        """The trees lose it at their next refit. The linear model's one step cannot be undone."""
        seeds, learned = example.headers["fingerprint"], example.headers["learned"]
        for stored in self._models():
            stored.model.sample.take_back(seeds, learned)
            totals = stored.model.linear.arrays["totals"].view(TOTALS)
            name = "fraud" if learned[0] else "honest"
            totals[name] = np.maximum(totals[name] - 1, 0)
            stored.publish(state)

    def _learn(self, labelled: records.Records, state: State) -> None:
        headers, entities = labelled.headers, labelled.entities
        rows, slopes, of_live, of_shadow = member_log_odds.detach(labelled)
        examples = Examples(
            rows=rows,
            slopes=slopes,
            margins=headers["margin"].copy(),
            seeds=headers["fingerprint"].copy(),
            labels=headers["label"].copy(),
            previous=headers["learned"].copy(),
        )
        earlier = headers["shadow"] != self.shadow_mark  # Scored by no shadow, or by another.
        headers["shadow"][earlier], of_shadow[earlier] = 0, np.nan
        self._rescore_foreign(headers, examples, of_live)
        latest, failures = self.live.version + 1, self.live.model.failures
        learned_in = (
            latest - (latest - headers["learned_in"].astype(np.int64)) % records.SHORT_NUMBERS
        )
        for stored, members in zip(self._models(), (of_live, of_shadow), strict=False):
            if stored is self.shadow and self.shadow_features:
                rows, slopes = member_log_odds.seen_with(
                    labelled, self.is_for_shadow(labelled.rows)
                )
                examples = examples._replace(rows=rows, slopes=slopes)
            # A label that went with a discarded version cannot be taken back from the weights.
            lost = stored.has_skipped(learned_in)
            stored.model.sample.take_back(examples.seeds[lost], examples.previous[lost])
            theirs = examples._replace(previous=np.where(lost, records.NO_LABEL, examples.previous))
            stored.model.learn(theirs, members, state.now, lambda row: entities[row].tobytes())
            if self.is_replay:
                stored.refit_beside(state)
                continue
            stored.publish(state)
            if self._refit_inline:
                stored.refit_now(state)
        if self.is_replay:
            return
        self.activity.note_weights(list(self.serving.model.weights.values()), state)
        self.drift_monitor.note_examples(headers[~records.is_loaded(headers)], state)
        if self.live.model.failures > failures:
            self.drift_monitor.note_fallback(state)
        state.count(metrics.EXAMPLES, len(headers))
        self._announce(state)

    def _rescore_foreign(
        self, headers: records.Headers, examples: Examples, members: NDArray[np.float16]
    ) -> None:
        """Rows that another model scored are scored afresh, or this would be calibrated to that."""
        foreign = headers["pinned"] | self.live.has_skipped(
            headers["model_version"].astype(np.int64)
        )
        if foreign.any():
            members[foreign] = self.live.model.score(examples.rows, examples.seeds).members[foreign]

    def _announce(self, state: State) -> None:
        state.after_commit.append(partial(metrics.MODEL_VERSION.set, self.serving.version))
        state.after_commit.append(partial(metrics.FALLBACK.set, self.serving.model.in_fallback))
