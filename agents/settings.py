"""The settings of all pipelines."""

from pydantic import BaseModel

from trueward.agents.crowd.settings import CrowdSettings
from trueward.agents.experts.settings import ExpertsSettings
from trueward.agents.fraud.settings import FraudSettings


class Pipelines(BaseModel):
    """The settings that decide what events do to the stored data."""

    fraud: FraudSettings = FraudSettings()
    crowd: CrowdSettings = CrowdSettings()
    experts: ExpertsSettings = ExpertsSettings()
