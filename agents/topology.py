"""The pipelines that a deployment runs, and the topics that they write."""

from collections.abc import Sequence

from trueward.agents.alarms.monitor import ALARMS
from trueward.agents.crowd.maintenance import CONSENSUS_TOPIC
from trueward.agents.crowd.processor import CrowdProcessor
from trueward.agents.experts.processor import FORECASTS, ExpertsProcessor
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.fraud.scoring import DECISIONS_TOPIC
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.privacy.aggregator import PRIVATE_TOPIC
from trueward.agents.privacy.processor import PrivacyProcessor
from trueward.agents.router import Router
from trueward.agents.settings import Pipelines
from trueward.agents.worker_stats import WorkerStats
from trueward.streams.runtime.outbox import DEAD_LETTERS
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Store

OUTPUTS = DECISIONS_TOPIC, CONSENSUS_TOPIC, FORECASTS, ALARMS, PRIVATE_TOPIC, DEAD_LETTERS


def make_router(
    pipelines: Pipelines,
    entity_key: bytes,
    store: Store,
    shards: Shards,
    earlier_roles: Sequence[FraudSettings] = (),
) -> Router:
    fraud = FraudProcessor(pipelines.fraud, entity_key, store, shards, earlier=earlier_roles)
    experts = ExpertsProcessor(pipelines.experts, store, shards)
    crowd = CrowdProcessor(pipelines.crowd, store, shards)
    privacy = PrivacyProcessor(store, shards)
    return Router(fraud, crowd, experts, privacy, WorkerStats(), subscribers=(experts, privacy))
