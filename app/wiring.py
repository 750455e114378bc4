"""The pipelines that a deployment runs, and the topics that they write."""

from collections.abc import Sequence

from trueward.agents.alarms import ALARMS
from trueward.agents.crowd.processor import CrowdProcessor
from trueward.agents.crowd.upkeep import CONSENSUS_TOPIC
from trueward.agents.experts.pipeline import FORECASTS, Combining
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.fraud.scoring import DECISIONS_TOPIC
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.privacy.pipeline import Continual, Watched
from trueward.agents.privacy.running import PRIVATE_TOPIC
from trueward.agents.router import Router
from trueward.agents.vitals import Vitals
from trueward.pipelines import Pipelines
from trueward.streams.outbox import DEAD_LETTERS
from trueward.streams.shards import Shards
from trueward.streams.state import Store

OUTPUTS = DECISIONS_TOPIC, CONSENSUS_TOPIC, FORECASTS, ALARMS, PRIVATE_TOPIC, DEAD_LETTERS


def make_router(
    pipelines: Pipelines,
    entity_key: bytes,
    store: Store,
    shards: Shards,
    earlier_roles: Sequence[FraudSettings] = (),
) -> Router:
    fraud = FraudProcessor(pipelines.fraud, entity_key, store, shards, earlier=earlier_roles)
    experts = Combining(pipelines.experts, store, shards)
    crowd = CrowdProcessor(pipelines.crowd, experts, store, shards)
    continual = Continual(pipelines.fraud.entities, crowd.shelf, store, shards)
    return Router(
        Watched(fraud, continual.see_fraud),
        Watched(crowd, continual.see_crowd),
        continual,
        Vitals(),
    )
