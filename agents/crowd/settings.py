"""What a labelling or forecasting team can choose, for all its projects or for one."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from trueward.streams.durations import DAY, Seconds
from trueward.streams.events import read_yes_or_no

LEAST_SHARE = 1e-3
_ROUNDING = 0.02


class ProjectSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    prior: float | dict[str, float] | None = None
    trust_majority: bool = False
    trust_prior: bool = False
    trust_times: bool = False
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
    ) = None

    settle_at: Annotated[float, Field(gt=0.5, le=1)] = 0.95
    min_reports: Annotated[int, Field(ge=1, le=10**6)] = 2
    assignment_cap: Annotated[int, Field(ge=1, le=10**6)] = 15
    lease: Seconds = 600.0

    retire_after: Seconds = 365 * DAY
    max_reports: Annotated[int, Field(ge=10, le=5_000_000)] = 1_000_000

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
    max_projects: Annotated[int, Field(ge=1)] = 256
    projects: dict[str, dict[str, Any]] = {}

    @model_validator(mode="after")
    def _projects_are_sound(self) -> Self:
        for name in self.projects:
            self.for_project(name, {})
        return self

    def for_project(self, name: str, overrides: Mapping[str, Any]) -> ProjectSettings:
        given = self.model_dump(include=self.model_fields_set - {"max_projects", "projects"})
        return ProjectSettings.model_validate({**given, **self.projects.get(name, {}), **overrides})
