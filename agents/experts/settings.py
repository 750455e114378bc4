"""What can be chosen for the experts pipeline."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from trueward.models.expert_algorithms import Algorithm
from trueward.streams.durations import DAY, Seconds

Count = Annotated[int, Field(ge=1, le=10**9)]


class ExpertsSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    algorithm: Algorithm = "backward-heat"
    horizon: Count | None = None
    blend: bool = True

    outcome_wait: Seconds = 730 * DAY
    report_wait: Seconds = 600.0
    retention: Seconds = 120 * DAY

    max_experts: Annotated[int, Field(ge=2, le=1_000_000)] = 200_000
    max_tasks: Count = 100_000
    max_reports: Count = 2_000_000

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.algorithm.endswith("fixed") != (self.horizon is not None):
            raise ValueError("multiplicative-fixed and pair-fixed need a horizon; no others do")
        return self
