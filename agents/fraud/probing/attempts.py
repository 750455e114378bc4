"""Compares two attempts by one person: which fields changed, and which of the changes helped."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from trueward.agents.fraud.probing.sources import Source, Sources
from trueward.agents.fraud.settings import FraudSettings
from trueward.models.retries import Change

LEAST_DROP = 0.25
"""The least fall in log-odds that counts as a change having helped."""
LEAST_SHARE = 1 / 3
"""A change must also make this share of the largest fall that any field made."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """A scored payment as it is stored: with hashes in place of personal values."""

    id: bytes
    time: float
    is_stopped: bool
    override: int
    entities: list[int]
    keys: NDArray[Any]
    values: NDArray[Any]
    effects: NDArray[Any]

    def by_key(self, per_cell: NDArray[Any]) -> dict[int, float]:
        return dict(zip(self.keys.tolist(), per_cell.tolist(), strict=True))


def changed_fields(
    before: Attempt, after: Attempt, sources: Sources, settings: FraudSettings
) -> set[str]:
    entities = zip(settings.entities, before.entities, after.entities, strict=True)
    fresh = {entity for entity, old, new in entities if old != new}
    changed, old, new = set(fresh), before.by_key(before.values), after.by_key(after.values)
    for key in {key for key, _ in old.items() ^ new.items()} & sources.keys():
        fields, is_sent, is_count = sources[key]
        if is_sent:
            changed.add(fields[0])
        elif is_count and fields[0] not in fresh and 2 * new.get(key, 0) <= old.get(key, 0) > 1:
            changed.add(settings.time)  # A retry adds to a count, so only a pause halves it.
    return changed


def credit(
    stopped: Attempt, passed: Attempt, changed: set[str], rule: Iterable[Source], sources: Sources
) -> dict[str, Change]:
    """What each changed field did against the model, or against what a rule looks at."""

    def cause(source: Source) -> str:
        return next(filter(changed.__contains__, source.fields), "")

    drops: defaultdict[str, float] = defaultdict(float)
    if not stopped.override:
        old, new = stopped.by_key(stopped.effects), passed.by_key(passed.effects)
        for key in {key for key, _ in old.items() ^ new.items()} & sources.keys():
            drops[cause(sources[key])] += old.get(key, 0) - new.get(key, 0)
    enough = max(LEAST_DROP, LEAST_SHARE * max(drops.values(), default=0))
    changes = dict.fromkeys(sorted(changed), Change(changed=1))
    changes |= {f: Change(1, helped=1, drop=drops[f]) for f in changes if drops[f] >= enough}
    return changes | {f: Change(1, helped=1, past_rule=1) for f in map(cause, rule) if f}
