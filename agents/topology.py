"""The pipelines that a deployment runs, and the topics that they write."""

from collections.abc import Iterable, Sequence

from trueward.agents.alarms.monitor import ALARMS
from trueward.agents.crowd.maintenance import CONSENSUS_TOPIC
from trueward.agents.crowd.processor import CrowdProcessor
from trueward.agents.experts.processor import FORECASTS, ExpertsProcessor
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.fraud.scoring import DECISIONS_TOPIC
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.groups import CROWD, FRAUD
from trueward.agents.privacy.aggregator import PRIVATE_TOPIC
from trueward.agents.privacy.processor import PrivacyProcessor
from trueward.agents.router import Pipeline, Router, Subscriber
from trueward.agents.settings import Pipelines
from trueward.agents.worker_stats import WorkerStats
from trueward.streams.redis.store import GROUPS
from trueward.streams.runtime.outbox import DEAD_LETTERS
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Store

_OWN_OUTPUTS = {FRAUD: (DECISIONS_TOPIC,), CROWD: (CONSENSUS_TOPIC, FORECASTS)}


def outputs_of(groups: Iterable[str]) -> list[str]:
    own = [topic for group in groups for topic in _OWN_OUTPUTS[group]]
    return [*own, ALARMS, PRIVATE_TOPIC, DEAD_LETTERS]


OUTPUTS = outputs_of(GROUPS)


def make_router(
    pipelines: Pipelines,
    entity_key: bytes,
    store: Store,
    shards: Shards,
    earlier_roles: Sequence[FraudSettings] = (),
    groups: Sequence[str] = GROUPS,
) -> Router:
    running: list[Pipeline] = []
    subscribers: list[Subscriber] = []
    if FRAUD in groups:
        running += [
            FraudProcessor(pipelines.fraud, entity_key, store, shards, earlier=earlier_roles)
        ]
    if CROWD in groups:
        experts = ExpertsProcessor(pipelines.experts, store, shards)
        running += CrowdProcessor(pipelines.crowd, store, shards), experts
        subscribers += [experts]
    privacy = PrivacyProcessor(store, shards, groups)
    return Router(*running, privacy, WorkerStats(groups), subscribers=[*subscribers, privacy])
