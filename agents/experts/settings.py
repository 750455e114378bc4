"""What can be chosen for the experts pipeline."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from trueward.models.expert_algorithms import Algorithm
from trueward.streams.durations import DAY, Seconds

Count = Annotated[int, Field(ge=1, le=10**9)]


class ExpertsSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    algorithm: Algorithm = Field(
        default="backward-heat",
        description="How weights are learned. A project keeps the one that it began with.",
    )
    horizon: Count | None = Field(
        default=None,
        description="The number of rounds, for the fixed algorithms. A project keeps its first.",
    )
    blend: bool = Field(
        default=True,
        description="Seek the best blend of experts, not the best one. A project keeps its first.",
    )

    outcome_wait: Seconds = Field(
        default=730 * DAY, description="How long a task stays open, from its first report."
    )
    report_wait: Seconds = Field(
        default=600.0, description="How long an outcome that comes before any report is held."
    )
    retention: Seconds = Field(
        default=120 * DAY, description="How long a closed task can be read or corrected."
    )

    max_experts: int = Field(
        default=200_000,
        ge=2,
        le=1_000_000,
        description="For each project. Past it, the longest silent sixteenth are forgotten.",
    )
    max_tasks: Count = Field(
        default=100_000,
        description="For each of a project's open, held and closed tasks. The oldest end early.",
    )
    max_reports: Count = Field(
        default=2_000_000, description="As `max_tasks`, for the reports on those tasks."
    )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.algorithm.endswith("fixed") != (self.horizon is not None):
            raise ValueError("multiplicative-fixed and pair-fixed need a horizon; no others do")
        return self
