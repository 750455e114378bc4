"""What operators decide while the service runs. It is all data, and none of it is evaluated."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from trueward.agents.fraud.settings import ModelSettings, Probability
from trueward.streams import validation
from trueward.streams.errors import Refusal
from trueward.streams.events import MAX_NAME_CHARACTERS

T = TypeVar("T")

SCORE_FIELD = "model.score"
ORDERINGS = ("<", "<=", ">", ">=")
MAX_RULES = 200
MAX_CONDITIONS = 16
MAX_VALUES = 1000

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARACTERS, pattern=r"^[^\x00]*$")]
Value = bool | int | float | Annotated[str, Field(max_length=MAX_NAME_CHARACTERS)]
Money = Annotated[float, Field(ge=0, le=1e15)]


class Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Condition(Data):
    field: Name
    op: Literal["==", "!=", "<", "<=", ">", ">=", "in", "not in", "missing", "present"]
    value: Value | Annotated[list[Value], Field(min_length=1, max_length=MAX_VALUES)] | None = None

    @model_validator(mode="after")
    def _value_suits(self) -> Self:
        if self.op in ("missing", "present"):
            suits, wanted = self.value is None, "no value"
        elif self.op in ORDERINGS:
            suits, wanted = self.is_numeric and not isinstance(self.value, list), "a number"
        elif self.op in ("in", "not in"):
            suits, wanted = isinstance(self.value, list), "a list of values"
        else:
            suits, wanted = not isinstance(self.value, list | None), "one value"
        if not suits:
            raise ValueError(f"{self.op!r} takes {wanted}")
        return self

    @property
    def values(self) -> list[Any]:
        return self.value if isinstance(self.value, list) else [self.value]

    @property
    def is_numeric(self) -> bool:
        """Longer whole numbers are compared as text, which loses no digit."""
        return all(type(v) is float or (type(v) is int and abs(v) < 2**53) for v in self.values)


class Rule(Data):
    name: Name
    when: Annotated[list[Condition], Field(min_length=1, max_length=MAX_CONDITIONS)]
    then: Literal["approve", "review", "decline"]


class ByScore(Data):
    by: Literal["score"]
    review_above: Probability
    decline_above: Probability

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.review_above > self.decline_above:
            raise ValueError("review_above must not be higher than decline_above")
        return self


class ByCapacity(Data):
    by: Literal["capacity"]
    reviews_per_day: Annotated[float, Field(ge=0)]
    decline_above: Probability = 0.8


class ByCost(Data):
    """An error costs a fixed sum and a share of the amount. A review is taken to get it right."""

    by: Literal["cost"]
    missed_fraud: Money = 0
    missed_fraud_share: Money = 0
    false_decline: Money = 0
    false_decline_share: Money = 0
    review: Money | None = None

    @model_validator(mode="after")
    def _both_errors_cost(self) -> Self:
        for error in ("missed_fraud", "false_decline"):
            if not getattr(self, error) and not getattr(self, f"{error}_share"):
                raise ValueError(f"give {error} or {error}_share, above zero")
        return self


Thresholds = Annotated[ByScore | ByCapacity | ByCost, Field(discriminator="by")]
Rules = Annotated[list[Rule], Field(max_length=MAX_RULES)]


class Shadow(ModelSettings):
    """With no rules or thresholds of its own, it has the live ones."""

    rules: Rules | None = None
    thresholds: Thresholds | None = None


class Policy(Data):
    rules: Rules = []
    thresholds: Thresholds | None = None
    """With none, those of the settings."""
    let_through: Probability = 0.0
    pinned: Annotated[int, Field(ge=0, lt=2**63, strict=True)] | None = None
    shadow: Shadow | None = None


def validated(kind: type[T], value: object) -> T:
    try:
        return validation.validated(kind, value)
    except Refusal as refusal:
        place, cause = (refusal.field or "").split("."), refusal.cause
        if "value" in place[:-1]:  # One complaint for each type that it might have had.
            place = place[: place.index("value") + 1]
            cause = (
                f"must be a finite number, a boolean, text of at most {MAX_NAME_CHARACTERS} "
                f"characters, or a list of 1 to {MAX_VALUES} of those"
            )
        elif place[:1] == ["values"] and len(place) > 2:
            place, cause = (
                place[:2],
                f"must be a number, a boolean, or text of at most {MAX_NAME_CHARACTERS} characters",
            )
        raise Refusal(".".join(place) or None, cause) from None
