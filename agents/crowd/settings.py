"""What a labelling or forecasting team can choose, for all its projects or for one."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from trueward.models.crowd import LEAST_SHARE
from trueward.streams.durations import DAY, Seconds
from trueward.streams.events import read_yes_or_no

_ROUNDING = 0.02


class ProjectSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: (
        Literal["label", "probability", "number", "rating", "multi-label", "pair", "choice"] | None
    ) = Field(default=None, description="The kind of task. Else the first report's fields say.")
    prior: float | dict[str, float] | None = Field(
        default=None, description="The share of yes that you expect, or a table of shares by label."
    )
    trust_majority: bool | None = Field(
        default=None,
        description="Assume that the crowd beats chance: by default unless the prior says "
        "otherwise, if true always, and if false never.",
    )
    trust_prior: bool = Field(default=False, description="Let the prior overturn the majority.")
    trust_times: bool = Field(
        default=False, description="Take a report to have arrived at the `time` that it states."
    )
    detect_rings: bool = Field(
        default=True, description="Find accounts that copy or collude, and count them once."
    )
    rule: (
        Literal[
            "brier",
            "log",
            "spherical",
            "one-over-prior",
            "output-agreement",
            "correlated-agreement",
        ]
        | None
    ) = Field(
        default=None,
        description="How reports are scored. Else `one-over-prior`, or `brier` for forecasts.",
    )

    settle_at: float = Field(
        default=0.95, gt=0.5, le=1, description="The confidence at which a task is settled."
    )
    min_reports: int = Field(
        default=2, ge=1, le=10**6, description="The fewest reports with which a task is settled."
    )
    assignment_cap: int = Field(
        default=15,
        ge=1,
        le=10**6,
        description="The most reports and leases that assignment lets a task have.",
    )
    lease: Seconds = Field(
        default=600.0, description="How long an assigned task is held for its worker."
    )

    retire_after: Seconds = Field(
        default=365 * DAY, description="How long a task stays in the model after its last event."
    )
    max_reports: int = Field(
        default=1_000_000,
        ge=10,
        le=5_000_000,
        description="Past this, a project's idlest tasks retire. A million take about 200 MB.",
    )

    @field_validator("prior", mode="before")
    @classmethod
    def _number_or_table(cls, prior: object) -> object:
        if isinstance(prior, str) and prior.replace(".", "", 1).isdecimal():
            return float(prior)
        if not isinstance(prior, float | int | dict | None):
            raise ValueError("must be the share of yes, or a table of shares by label")
        return prior

    @field_validator("prior")
    @classmethod
    def _shares(cls, prior: float | dict[str, float] | None) -> float | dict[str, float] | None:
        shares = list(prior.values()) if isinstance(prior, dict) else [prior]
        if prior is not None and not all(share and 0 < share < 1 for share in shares):
            raise ValueError("a share must be above 0 and below 1")
        if isinstance(prior, dict) and sum(prior.values()) > 1 + _ROUNDING:
            raise ValueError("the shares add up to more than 1")
        return prior

    def shares_of(self, classes: Sequence[str]) -> list[float] | None:
        """The prior for each class. None if there is none, or if it does not fit these classes."""
        named = self.prior
        if isinstance(named, float):
            yes, no = ([name for name in classes if read_yes_or_no(name) == n] for n in (1, 0))
            if len(classes) == 2 and (len(yes) == 1 or named == 0.5):
                named = {(yes or classes)[0]: named}
            else:
                named = {yes[0]: named, no[0]: 1 - named} if len(yes) == len(no) == 1 else None
        if not named or len(classes) < 2 or named.keys().isdisjoint(classes):
            return None
        rest, unnamed = 1 - sum(named.values()), len(set(classes) - named.keys())
        if rest > _ROUNDING and unnamed > 1:
            return None
        shares = [max(named.get(name, rest / max(unnamed, 1)), LEAST_SHARE) for name in classes]
        return [share / sum(shares) for share in shares]


class CrowdSettings(ProjectSettings):
    max_projects: int = Field(
        default=256,
        ge=1,
        description="The most projects in each shard. Cannot be set for one project.",
    )
    projects: dict[str, dict[str, Any]] = Field(
        default={}, description="Settings for single projects, as `[crowd.projects.NAME]`."
    )

    @model_validator(mode="after")
    def _projects_are_sound(self) -> Self:
        for name in self.projects:
            self.for_project(name, {})
        return self

    def for_project(self, name: str, overrides: Mapping[str, Any]) -> ProjectSettings:
        given = self.model_dump(include=self.model_fields_set - {"max_projects", "projects"})
        return ProjectSettings.model_validate({**given, **self.projects.get(name, {}), **overrides})
