"""The policy: rules, thresholds and the shadow model. It is data, and is never evaluated."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from trueward.agents.fraud.settings import ModelSettings, Probability
from trueward.streams.events import MAX_NAME_CHARACTERS

SCORE_FIELD = "model.score"
LIVE_FIELD, SHADOW_FIELD = "model.live", "model.shadow"
"""In an export, whether each model declined."""
ORDERINGS = ("<", "<=", ">", ">=")
MAX_RULES = 200
MAX_CONDITIONS = 16
MAX_VALUES = 1000

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARACTERS, pattern=r"^[^\x00]*$")]
Money = Annotated[float, Field(ge=0, le=1e15)]


def _one_complaint(cause: str) -> WrapValidator:
    """For a union, of which Pydantic would complain once for each type."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(cause) from None

    return WrapValidator(validate)


_VALUE = f"must be a finite number, a boolean, or text of at most {MAX_NAME_CHARACTERS} characters"
Value = Annotated[
    bool | int | float | Annotated[str, Field(max_length=MAX_NAME_CHARACTERS)],
    _one_complaint(_VALUE),
]
Operand = Annotated[
    Value | Annotated[list[Value], Field(min_length=1, max_length=MAX_VALUES)] | None,
    _one_complaint(f"{_VALUE}, or a list of 1 to {MAX_VALUES} of those"),
]


class Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Condition(Data):
    field: Name
    op: Literal["==", "!=", "<", "<=", ">", ">=", "in", "not in", "missing", "present"]
    value: Operand = None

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
